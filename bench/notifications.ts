import { setTimeout as sleep } from 'node:timers/promises';
import { startReceiver } from '../test/support/receiver';
import { until } from '../test/support/waiting';
import { onOne, withOpenNebula } from '../test/support/with-opennebula';
import { median, perSecond, report, samples } from './figures';

const MANY = Number(process.env.TENURE_BENCH_MACHINES ?? 1_000);
const ROUNDS = 15;
const FAILED = 'tenure.machine.failed';

/** A failure is timed from the workflow task that has recorded it. A third receiver never answers. */
export async function notifications(): Promise<void> {
  const [{ site, providers, close }, oncall, chat, dead] = await Promise.all([
    withOpenNebula({ watchInterval: '10s' }),
    startReceiver(),
    startReceiver(),
    startReceiver(),
  ]);
  const latencies = new Map<string, number>();
  oncall.onMessage = ({ type, data, time }) => {
    if (type === FAILED && !latencies.has(data.name)) latencies.set(data.name, Date.now() - Date.parse(time));
  };
  dead.outage = () => new Promise(() => {});
  const fail = (name: string): Promise<unknown> => site.create(name, onOne({}, { template: 'missing' }));
  const entries = Object.entries({ oncall, chat, dead }).map(([name, { url, key }]) => {
    site.write(`secrets/${name}`, key);
    return [name, { url, secret: { secret: name }, format: name === 'chat' ? 'slack' : 'json' }];
  });
  try {
    site.configure({ one: providers.one }, undefined, undefined, {
      notifications: Object.fromEntries(entries),
    });
    await site.start();
    const alone = await samples(ROUNDS, async (index) => {
      // The failures must not keep step with the poll that finds them.
      await sleep(index * 70);
      await fail(`alone-${index}`);
      return until(() => latencies.get(`alone-${index}`));
    });
    report({
      name: `A failure to its receiver, median of ${ROUNDS}`,
      value: median(alone),
      unit: 'ms',
      target: 2_000,
    });
    report({ name: '  the slowest', value: Math.max(...alone), unit: 'ms', target: 2_000 });

    latencies.clear();
    const before = chat.messages.length;
    await perSecond(MANY, (index) => fail(`many-${index}`));
    await until(() => latencies.size === MANY, 600_000);
    report({
      name: `  among ${MANY} failures at once, median`,
      value: median([...latencies.values()]),
      unit: 'ms',
    });
    const isAllSent = async (): Promise<boolean> =>
      (await site.tenure.installation.get()).notifications!.some(
        (each) => each.name === 'chat' && !each.waiting,
      );
    await until(isAllSent, 600_000);
    report({
      name: '  the messages that those make in a chat',
      value: chat.messages.length - before,
      unit: '',
      target: 10,
    });
  } finally {
    await Promise.all([close(), oncall.close(), chat.close(), dead.close()]);
  }
}
