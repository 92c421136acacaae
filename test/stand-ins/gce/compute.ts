// Compute Engine's instances, disks and operations, after its API reference. Requests and replies are held to its description.
import { json, type Reply, type Request } from '../../support/fault-proxy';
import type { Json } from '../../support/kubernetes';
import { conforming, methodOf } from './description';

export const ACCESS_TOKEN = 'ya29.for-tests';
const PAGE = 40;
const KNOWN = [
  'projects/debian-cloud/global/images/family/debian-13',
  'projects/tenure-test/global/images/golden',
  'projects/tenure-test/global/networks/default',
  'projects/shared-vpc/regions/europe-west1/subnetworks/nodes',
];

export const googleError = (code: number, reason: string, message: string): Reply =>
  json(code, { error: { code, message, errors: [{ domain: 'global', reason, message }] } });

class Refusal extends Error {
  constructor(readonly reply: Reply) {
    super();
  }
}
const notFound = (what: string) =>
  new Refusal(googleError(404, 'notFound', `The resource '${what}' was not found`));

function assertLabelText(texts: string[]) {
  for (const text of texts) if (!/^[-_a-z0-9]{0,63}$/.test(text)) throw new Error(`Invalid value '${text}'`);
}

export interface Behaviour {
  staysIn?: string;
  /** How its next insert operations fail, after they have made the disk. */
  failures?: { status: number; code: string }[];
  inserted?: Promise<void>;
  shutdown?: Promise<void>;
  deletesFail?: boolean;
  hidden?: boolean;
  deletes?: number;
  denials?: number;
}

export class Compute {
  /** Zones that no list can cover. */
  unreachable: string[] = [];
  instances: Json[] = [];
  disks: Json[] = [];
  readonly boots: string[] = [];
  /** By an instance's ID. */
  readonly consoles = new Map<string, string>();
  /** By the beginning of an instance's name. */
  readonly behaviours = new Map<string, Behaviour>();
  private readonly operations = new Map<string, Json>();
  private readonly byRequestId = new Map<string, Json>();
  private serial = 7_000_000_000_000_000_000n;

  async handle({ method, url, headers, body }: Request): Promise<Reply> {
    if (url === '/token') {
      return json(200, { access_token: ACCESS_TOKEN, token_type: 'Bearer', expires_in: 3600 });
    }
    if (headers.authorization !== `Bearer ${ACCESS_TOKEN}`) {
      return googleError(401, 'authError', 'Invalid Credentials');
    }
    try {
      const { name, parameters, resource, responseType } = methodOf(
        method,
        new URL(url, 'http://compute'),
        body,
      );
      return json(
        200,
        conforming(responseType, JSON.parse(JSON.stringify(this.call(name, parameters, resource)))),
      );
    } catch (error) {
      return error instanceof Refusal ? error.reply : googleError(400, 'invalid', String(error));
    }
  }

  addDisk(zone: string, name: string, labels?: object) {
    const disk = {
      id: this.newId(),
      name,
      zone,
      labels,
      labelFingerprint: this.newId(),
      selfLink: `${zone}/disks/${name}`,
      users: [] as string[],
    };
    this.disks.push(disk);
    return disk;
  }

  remove(instance: Json) {
    this.instances = this.instances.filter((each) => each !== instance);
    for (const { source, autoDelete } of instance.disks) {
      const disk = this.disks.find(({ selfLink }) => selfLink === source);
      disk.users = [];
      if (autoDelete) this.disks = this.disks.filter((each) => each !== disk);
    }
  }

  private call(method: string, given: Record<string, string>, resource: Json) {
    const zone = `https://www.googleapis.com/compute/v1/projects/${given.project}/zones/${given.zone}`;
    const find = (list: Json[], reference: string) => {
      const found = list.find((each) => each.zone === zone && [each.name, each.id].includes(reference));
      const behaviour = found && this.behaviourOf(found.name);
      if (behaviour?.hidden) behaviour.denials = (behaviour.denials ?? 0) + 1;
      if (!found || behaviour.hidden) throw notFound(reference);
      return found;
    };
    switch (method) {
      case 'Projects.Get':
        return { name: given.project, id: String(given.project!.length) };
      case 'ZoneOperations.Get':
        return this.operations.get(given.operation!);
      case 'Instances.Get':
        return find(this.instances, given.instance!);
      case 'Instances.GetSerialPortOutput': {
        const all = this.consoles.get(find(this.instances, given.instance!).id) ?? '';
        return { kind: 'compute#serialPortOutput', contents: all.slice(Number(given.start ?? 0)) };
      }
      case 'Disks.Get':
        return find(this.disks, given.disk!);
      case 'Instances.AggregatedList':
        return this.page('instances', this.instances, given);
      case 'Disks.AggregatedList':
        return this.page('disks', this.disks, given);
      case 'Instances.Insert':
        if (!/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(given.requestId!)) {
          throw new Error('requestId must be a UUID');
        }
        if (!this.byRequestId.has(given.requestId!)) {
          this.byRequestId.set(given.requestId!, this.insert(zone, resource));
        }
        return this.byRequestId.get(given.requestId!);
      case 'Instances.SetDiskAutoDelete': {
        const instance = find(this.instances, given.instance!);
        instance.disks.find(({ deviceName }: Json) => deviceName === given.deviceName).autoDelete =
          given.autoDelete === 'true';
        return this.operation(instance, async () => {});
      }
      case 'Instances.SetLabels':
        return this.setLabels(find(this.instances, given.instance!), resource);
      case 'Disks.SetLabels':
        return this.setLabels(find(this.disks, given.resource!), resource);
      case 'Instances.Reset':
        return this.operation(find(this.instances, given.instance!), async () => {});
      case 'Instances.Start': {
        const instance = find(this.instances, given.instance!);
        return this.operation(instance, async () => void (instance.status = 'RUNNING'));
      }
      case 'Instances.Delete':
        return this.delete(find(this.instances, given.instance!));
      case 'Disks.Delete': {
        const disk = find(this.disks, given.disk!);
        if (disk.users.length > 0) {
          throw new Refusal(googleError(400, 'resourceInUseByAnotherResource', 'The disk is in use'));
        }
        return this.operation(
          disk,
          async () => void (this.disks = this.disks.filter((each) => each !== disk)),
        );
      }
    }
    throw new Error(`The stand-in lacks ${method}`);
  }

  private setLabels(target: Json, { labels, labelFingerprint }: Json) {
    if (labelFingerprint !== target.labelFingerprint) {
      throw new Refusal(
        googleError(
          412,
          'conditionNotMet',
          'Labels fingerprint either invalid or resource labels have changed',
        ),
      );
    }
    assertLabelText(Object.entries<string>(labels).flat());
    return this.operation(
      target,
      async () => void Object.assign(target, { labels, labelFingerprint: this.newId() }),
    );
  }

  private insert(zone: string, resource: Json) {
    const {
      name,
      labels = {},
      disks: [{ initializeParams: wanted, ...attachment }, ...more],
      networkInterfaces: [nic],
    } = resource;
    assertLabelText([...Object.entries<string>(labels).flat(), name, wanted.diskName]);
    for (const link of [wanted.sourceImage, nic.subnetwork ?? nic.network]) {
      if (!KNOWN.includes(link)) throw notFound(link);
    }
    const machineType = resource.machineType.split('/').at(-1);
    // No zone here has the Arm types.
    if (machineType.startsWith('c4a-')) {
      throw new Error(
        `Invalid value for field 'resource.machineType': '${resource.machineType}'. Machine type with name '${machineType}' does not exist in zone '${zone}'.`,
      );
    }
    if (/\/[ag]\d+x?-/.test(resource.machineType) && resource.scheduling?.onHostMaintenance !== 'TERMINATE') {
      throw new Error('Instances with guest accelerators do not support live migration.');
    }
    const taken = [
      ...this.instances.filter((each) => each.name === name),
      ...this.disks.filter((each) => each.name === wanted.diskName),
    ];
    if (taken.some((each) => each.zone === zone)) {
      throw new Refusal(googleError(409, 'alreadyExists', `The resource '${taken[0].name}' already exists`));
    }

    const disk = this.addDisk(zone, wanted.diskName, wanted.labels);
    const behaviour = this.behaviourOf(name);
    const failure = behaviour.failures?.shift();
    if (failure) return this.operation({ id: this.newId() }, () => Promise.reject(failure));

    const disks = [
      { ...attachment, type: 'PERSISTENT', deviceName: 'persistent-disk-0', source: disk.selfLink },
    ];
    for (const { initializeParams, ...given } of more) {
      const added = this.addDisk(zone, initializeParams.diskName, initializeParams.labels);
      added.users.push(name);
      disks.push({ ...given, type: 'PERSISTENT', source: added.selfLink });
    }
    const instance = {
      ...resource,
      id: this.newId(),
      zone,
      status: 'PROVISIONING',
      disks,
      labelFingerprint: this.newId(),
    };
    disk.users.push(name);
    this.instances.push(instance);
    this.boots.push(name);
    return this.operation(instance, async () => {
      await behaviour.inserted;
      nic.networkIP = `10.0.0.${this.boots.length}`;
      for (const config of nic.accessConfigs ?? []) config.natIP ??= '203.0.113.7';
      instance.status = behaviour.staysIn ?? 'RUNNING';
    });
  }

  private delete(instance: Json) {
    const behaviour = this.behaviourOf(instance.name);
    if (instance.status === 'PROVISIONING') {
      throw new Refusal(googleError(400, 'resourceNotReady', 'The resource is not ready'));
    }
    behaviour.deletes = (behaviour.deletes ?? 0) + 1;
    return this.operation(instance, async () => {
      if (behaviour.deletesFail) throw { status: 503, code: 'INTERNAL_ERROR' };
      instance.status = 'STOPPING';
      await behaviour.shutdown;
      if (this.instances.includes(instance)) this.remove(instance);
    });
  }

  /** It is never done in the reply that starts it. */
  private operation(target: Json, work: () => Promise<void>) {
    const operation: Json = { name: `operation-${this.newId()}`, targetId: target.id, status: 'RUNNING' };
    this.operations.set(operation.name, operation);
    setImmediate(() =>
      work()
        .catch(({ status, code }) =>
          Object.assign(operation, {
            httpErrorStatusCode: status,
            error: { errors: [{ code, message: 'In its own words.' }] },
          }),
        )
        .then(() => (operation.status = 'DONE')),
    );
    return operation;
  }

  private page(
    collection: string,
    all: Json[],
    { project, filter, pageToken = '0', returnPartialSuccess }: Record<string, string>,
  ) {
    const [, key, value] = filter === undefined ? [] : /^labels\.([-\w]+)(?: = "(.*)"|:\*)$/.exec(filter)!;
    const passes = ({ labels = {} }: Json) =>
      !key || (key in labels && labels[key] === (value ?? labels[key]));
    if (this.unreachable.length > 0 && returnPartialSuccess !== 'true') {
      throw new Refusal(googleError(503, 'backendError', 'A zone is unavailable.'));
    }
    const matching = all.filter(
      (each) =>
        each.zone.includes(`/${project}/`) &&
        passes(each) &&
        each.id > pageToken &&
        !this.behaviourOf(each.name).hidden,
    );
    const page = matching.slice(0, PAGE);
    return {
      kind: `compute#${collection.slice(0, -1)}AggregatedList`,
      items: {
        'zones/asia-east1-a': { warning: { code: 'NO_RESULTS_ON_PAGE' } },
        'zones/europe-west1-b': { [collection]: page },
      },
      unreachables: this.unreachable,
      nextPageToken: matching.length > PAGE ? page.at(-1).id : undefined,
    };
  }

  private behaviourOf(name: string): Behaviour {
    return [...this.behaviours].find(([start]) => name.startsWith(start))?.[1] ?? {};
  }

  private newId() {
    return String(this.serial++);
  }
}
