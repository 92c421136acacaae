import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { stopLocalInstances } from '../support/installation';
import { eventually, until } from '../support/waiting';
import { openProvider, providerContract } from './contract';

const dir = mkdtempSync(join(tmpdir(), 'tenure-test-'));
const subject = { dir, settings: { type: 'local' } };
const fields = { bootDelay: '0s', shutdownDelay: '0s', network: 'dhcp' };

afterAll(() => {
  stopLocalInstances(join(dir, '.tenure'));
  return eventually(() => rmSync(dir, { recursive: true }));
});

function diskOf(uid: string) {
  const tags = (readdirSync(dir, { recursive: true }) as string[]).find(
    (path) => path.includes(uid) && path.endsWith('tags.json'),
  );
  return join(dir, dirname(tags!));
}

providerContract(() => ({
  ...subject,
  fields: {},
  received: async ({ uid }) => ({
    userData: readFileSync(join(diskOf(uid), 'user-data'), 'utf8'),
    labels: JSON.parse(readFileSync(join(diskOf(uid), 'labels.json'), 'utf8')),
  }),
  deleteOutOfBand: async ({ id }) => void process.kill(Number(id)),
}));

test("a process that was given a dead instance's ID is neither taken for it nor signalled", async () => {
  const provider = await openProvider(subject);
  const uid = randomUUID();
  const id = await provider.create({ uid, name: 'reused', labels: {}, fields });
  process.kill(Number(id), 'SIGKILL');
  await until(async () => (await provider.get(uid, id))?.state === 'leftoverDisk');

  const stranger = spawn('sleep', ['60']);
  writeFileSync(join(diskOf(uid), 'tags.json'), JSON.stringify({ uid, name: 'reused', pid: stranger.pid }));
  const kill = jest.spyOn(process, 'kill');
  const [instance] = await provider.list();
  await provider.destroy(instance!);

  expect(instance).toMatchObject({ id: String(stranger.pid), state: 'leftoverDisk' });
  expect(kill).not.toHaveBeenCalled();
  expect(await provider.list()).toEqual([]);
  kill.mockRestore();
  stranger.kill();
});

test('a paused instance is destroyed all the same', async () => {
  const provider = await openProvider(subject);
  const uid = randomUUID();
  process.kill(Number(await provider.create({ uid, name: 'paused', labels: {}, fields })), 'SIGSTOP');
  await eventually(async () => {
    for (const instance of await provider.list()) await provider.destroy(instance);
    expect(await provider.list()).toEqual([]);
  });
});
