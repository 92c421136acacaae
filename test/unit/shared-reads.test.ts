// Reads that are made less often than they are asked for must still be fresh.
import { mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Secrets } from '../../io/secrets';
import { SharedPoll, sharedRead } from '../../io/shared-poll';
import { TestClock } from '../support/clock';

describe('a secret that is in constant use', () => {
  let dir: string;
  beforeEach(() => void (dir = mkdtempSync(join(tmpdir(), 'tenure-secrets-'))));
  afterEach(() => rmSync(dir, { recursive: true }));

  const write = (name: string, text: string) => writeFileSync(join(dir, name), text);

  async function inUse() {
    const clock = new TestClock();
    const secrets = new Secrets(dir, dir, [], undefined, clock);
    const read = () => secrets.text({ secret: 'token' });
    for (let times = 0; times < 3; times++) await clock.advance(100).then(read);
    return read;
  }

  test('has its new content at the first call after it was written', async () => {
    write('token', 'old');
    const read = await inUse();
    write('token', 'newer');
    expect(await read()).toBe('newer');
    write('token', 'later');
    expect(await read()).toBe('later');
  });

  test('follows a link that is pointed elsewhere, as Kubernetes does with a mounted Secret', async () => {
    write('first', 'old');
    write('second', 'new');
    symlinkSync('first', join(dir, 'token'));
    const read = await inUse();
    symlinkSync('second', join(dir, 'next'));
    renameSync(join(dir, 'next'), join(dir, 'token'));
    expect(await read()).toBe('new');
  });

  test('is missing as soon as it is removed', async () => {
    write('token', 'old');
    const read = await inUse();
    rmSync(join(dir, 'token'));
    await expect(read()).rejects.toThrow('The secret token does not exist');
  });
});

test('callers who ask during a read share the next, also if that one fails', async () => {
  const reads: { resolve(value: string): void; reject(error: Error): void }[] = [];
  const read = sharedRead(() => new Promise<string>((resolve, reject) => reads.push({ resolve, reject })));
  const [first, ...later] = [read(), read(), read()];
  reads[0]!.reject(new Error('No answer'));
  await expect(first).rejects.toThrow('No answer');
  await new TestClock().advance(0);
  reads[1]!.resolve('fresh');

  expect(await Promise.all(later)).toEqual(['fresh', 'fresh']);
  expect(reads).toHaveLength(2);
});

test('a poll rests for as long as its last result asks, however impatient its callers are', async () => {
  const clock = new TestClock();
  const times: number[] = [];
  const poll = new SharedPoll(
    async () => times.push(clock.now() - clock.startedAt),
    clock,
    (count) => count * 1_000,
  );
  const ask = (): Promise<unknown> => poll.next(0).then(ask);
  void ask();
  await clock.advance(4_000);
  expect(times).toEqual([0, 1_000, 3_000]);
});

test('a poll does not wait for a clock that was set back', async () => {
  const clock = new TestClock();
  const read = jest.fn(async () => {});
  const poll = new SharedPoll(read, clock);
  void poll.next(0);
  await clock.advance(0);
  clock.now = () => clock.monotonic() - 3_600_000;
  void poll.next(500);
  await clock.advance(500);
  expect(read).toHaveBeenCalledTimes(2);
});
