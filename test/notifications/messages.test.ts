import { Changes } from '../../activities/notifications/changes';
import { Secrets } from '../../io/secrets';
import { Webhook } from '../../io/webhook';
import { slackMessage } from '../../model/notifications/formats';
import { receiverSettings } from '../../model/notifications/schema';
import type { Notification, Outbox } from '../../model/stored/notifications';
import { parseConfig } from '../../workers/config';
import { checkReceiver } from '../../workers/receiver-checks';
import { freePort } from '../support/ports';

const URL = 'https://hooks.example/tenure';
const at = (second: number) => new Date(second * 1_000).toISOString();

const failure = (name: string, message = 'It is gone.'): Notification => ({
  id: name,
  type: 'tenure.machine.failed',
  time: at(1),
  subject: { name },
  reason: 'InstanceGone',
  message,
});

describe('a message for a chat', () => {
  test('keeps text from mentioning anybody, hiding a link or adding a line', () => {
    expect(
      slackMessage([failure('web', '<!channel> & <https://example.com|*here*>\npool/a rolled out')]),
    ).toMatchObject({
      text: 'machine/web failed. InstanceGone: &lt;!channel&gt; &amp; &lt;https://example.com|*here*&gt;\\npool/a rolled out',
      mrkdwn: false,
    });
  });

  test('has one line for a thousand failures', () => {
    expect(slackMessage(Array.from({ length: 1_000 }, (_, index) => failure(`web-${index}`)))).toMatchObject({
      text: '1000 machines failed: web-0, web-1, web-2 and 997 more. The latest: InstanceGone: It is gone.',
    });
  });
});

describe('what a receiver is told', () => {
  function told(failures: [second: number, message: string][], horizon = 0) {
    const outbox: Outbox = {
      name: 'a',
      uid: 'a',
      next: 0,
      total: 0,
      horizon,
      delivery: { next: 0, total: 0 },
      told: {},
    };
    const changes = new Changes(outbox, receiverSettings.parse({ url: URL }), 9_000);
    const machines = failures.map(([second, message]) => ({
      subject: { name: 'web', uid: `${second}` },
      failures: [{ time: at(second), reason: 'JoinFailed', message }],
    }));
    changes.addFailures([...machines, ...machines], new Set());
    return changes.list.map(({ notification }) => notification!);
  }

  test("has each failure of a name once, and the earlier one's end before the next", () => {
    expect(
      told([
        [2, 'b'],
        [1, 'a'],
      ]).map(({ type, subject }) => [type, subject.uid]),
    ).toEqual([
      ['tenure.machine.failed', '1'],
      ['tenure.machine.resolved', '1'],
      ['tenure.machine.failed', '2'],
    ]);
  });

  test('has no failure that had passed before the receiver was added', () => {
    expect(told([[1, 'a']], 5_000)).toEqual([]);
  });

  test('has no token that a message quotes', () => {
    expect(told([[1, 'kubeadm join --token abcdef.0123456789abcdef']])[0]!.message).toBe(
      'kubeadm join --token [redacted]',
    );
  });
});

describe('the settings of a receiver', () => {
  test.each<[object, RegExp]>([
    [{ url: 'hooks.example' }, /url: must be .*https/],
    [{ url: 'file:///etc/passwd' }, /url: must be .*https/],
    [{ url: URL, secret: 'whsec_abcd' }, /secret: must be \{ env/],
    [{ url: URL, format: 'xml' }, /must be one of json, slack/],
    [{ url: URL, on: ['machine.faild'] }, /on.*one of tenure.machine.failed/],
    [{ url: URL, on: ['tenure.pool.resolved'] }, /without any problem of that kind/],
    [{ url: URL, clusters: [] }, /leave it out to get all/],
  ])('%j are refused with the cause', async (oncall, cause) => {
    await expect(parseConfig({ notifications: { oncall } }, '.')).rejects.toThrow(cause);
  });

  test('with a key that is not base64 fail without quoting it', async () => {
    process.env.TENURE_TEST_HOOK_KEY = 'not base64!';
    const settings = receiverSettings.parse({ url: URL, secret: { env: 'TENURE_TEST_HOOK_KEY' } });
    await expect(Webhook.open(settings, new Secrets('.', '.'))).rejects.toThrow(
      /^The environment variable TENURE_TEST_HOOK_KEY must hold a key in base64, as [^!]*$/,
    );
  });

  test('with an address at which nothing listens fail in doctor before anything was sent', async () => {
    const settings = receiverSettings.parse({ url: `http://127.0.0.1:${await freePort()}/hidden` });
    await expect(checkReceiver(settings, new Secrets('.', '.'), undefined)).rejects.toThrow(
      /^Cannot reach 127.0.0.1:\d+: ECONNREFUSED\.$/,
    );
  });
});
