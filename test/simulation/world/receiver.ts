import { Webhook } from 'standardwebhooks';
import { Link } from '../kernel/link';
import { type HttpRequest, httpServers } from '../substitutes/http';
import type { World } from '.';

export interface CloudEvent {
  id: string;
  type: string;
  subject: string;
  time: string;
  data: { uid?: string; reason?: string; message: string; resolves?: { id: string; type: string } };
}

const ORIGIN = 'https://hooks.example';

/** A webhook that gets every notification as JSON, and checks its signature. Make it before Tenure starts. */
export class Receiver {
  readonly link = new Link(50);
  /** It accepts nothing while this is not 204. */
  status = 204;
  private readonly key;

  constructor(private readonly world: World) {
    const random = world.random.fork('receiver');
    this.key = `whsec_${random.bytes(24).toString('base64')}`;
    world.writeSecret('hook-key', this.key);
    world.writeSecret('hook-url', `${ORIGIN}/${random.uuid()}`);
    world.config.notifications.oncall = { url: { secret: 'hook-url' }, secret: { secret: 'hook-key' } };
    world.receiver = this;
    httpServers.set(ORIGIN, this);
  }

  get isUp() {
    return this.status === 204 && this.link.state === 'up';
  }

  serve({ body, headers }: HttpRequest) {
    const { world, status } = this;
    if (status !== 204) return { status, body: '' };
    try {
      new Webhook(this.key).verify(body!, headers as Record<string, string>);
    } catch (error) {
      world.violate('notifications are signed', String(error));
    }
    const event: CloudEvent = JSON.parse(body!);
    world.tell(`the receiver gets ${event.type} for ${event.subject}`, event.subject.split('/')[1]);
    world.emit('notified', event);
    return { status, body: '' };
  }
}
