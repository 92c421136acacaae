import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { libvirt as type } from '../providers/libvirt';
import { domainXml } from '../providers/libvirt/domain';
import { seedImage } from '../providers/seed-image';
import { Hypervisor, POOL_FOLDER } from '../test/support/hypervisor';
import { Installation } from '../test/support/installation';
import { VirshFaults } from '../test/support/virsh-faults';
import { until } from '../test/support/waiting';
import { median, report, timed } from './figures';

const ROUNDS = 7;
const FLEET = 50;
const INTERVAL_SECONDS = 5;
const MARGIN_MS = 1_500;
const instance = { image: 'blank.qcow2', cpu: 1, memory: '64Mi', linkedClone: true };

export async function libvirt(): Promise<void> {
  const [hypervisor, site] = await Promise.all([Hypervisor.start(), Installation.create()]);
  try {
    const settings = { type: 'libvirt', uri: hypervisor.uri, watchInterval: `${INTERVAL_SECONDS}s` };
    await site.configure({ lab: settings }).start();
    await byTenure(hypervisor, site, 'warm-up');
    const rounds: { script: Times; tenure: Times }[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      rounds.push({
        script: await byScript(hypervisor, `script-${round}`),
        tenure: await byTenure(hypervisor, site, `vm-${round}`),
      });
    }
    for (const [part, name] of [
      ['up', 'POST to a started domain'],
      ['down', 'DELETE to nothing left'],
    ] as const) {
      const script = median(rounds.map((round) => round.script[part]));
      const value = median(rounds.map((round) => round.tenure[part]));
      report({ name: `${name}, median of ${ROUNDS}`, value, unit: 'ms', target: script + MARGIN_MS });
      report({ name: '  the same virsh calls in a script', value: script, unit: 'ms' });
    }
    await site.programs[0]!.stop();
    await watchFleet(hypervisor, site);
  } finally {
    await site.close();
    await hypervisor.stop();
  }
}

interface Times {
  up: number;
  down: number;
}

/** Polls the hypervisor's disk, which takes nothing from libvirtd. */
async function untilOnDisk(condition: () => boolean): Promise<void> {
  while (!condition()) await sleep(5);
}

/** libvirt writes this state when QEMU's processors run. */
const isStarted = (hypervisor: Hypervisor, name: string): boolean =>
  hypervisor.runFile(`libvirt/qemu/${name}.xml`)?.includes("state='running'") ?? false;

async function byTenure(hypervisor: Hypervisor, site: Installation, name: string): Promise<Times> {
  const up = await timed(async () => {
    await site.create(name, { provider: 'lab', instance });
    await untilOnDisk(() => isStarted(hypervisor, name));
  });
  const machine = await until(async () => {
    const now = await site.tenure.machines.get(name);
    return now.status.step === 'waitForAddress' && now;
  });
  const down = await timed(async () => {
    await site.delete(machine);
    await untilOnDisk(() => hypervisor.traces(name).length === 0);
  });
  await site.reaches(machine, 'Deleted');
  return { up, down };
}

/** The same volumes and the same domain, with one virsh process for each change and no checks. */
async function byScript(hypervisor: Hypervisor, name: string): Promise<Times> {
  const request = { uid: randomUUID(), name, labels: {}, fields: type.instance.parse(instance) };
  const [disk, seed, log] = ['qcow2', 'iso', 'log'].map((suffix) => `${name}.${suffix}`) as [
    string,
    string,
    string,
  ];
  const paths = {
    disk: join(POOL_FOLDER, disk),
    seed: join(POOL_FOLDER, seed),
    console: join(POOL_FOLDER, log),
    firmware: '',
  };
  const capabilities = { type: 'qemu', arch: 'x86_64' };
  hypervisor.set(
    '/srv/domain.xml',
    domainXml(request, {
      installation: '',
      pool: '',
      attachment: { network: 'default' },
      capabilities,
      paths,
    }),
  );
  hypervisor.set('/srv/seed.iso', seedImage(request));
  const run = (...commands: string[]): Promise<number> =>
    timed(() =>
      promisify(execFile)('sh', [
        '-ec',
        commands.map((command) => `virsh -q -c "$0" ${command}`).join('\n'),
        hypervisor.uri,
      ]),
    );
  const up = await run(
    `vol-create-as default ${disk} 20G --format qcow2 --backing-vol blank.qcow2 --backing-vol-format qcow2`,
    `vol-create-as default ${seed} 0`,
    `vol-create-as default ${log} 0`,
    `vol-upload --pool default ${seed} ${hypervisor.root}/srv/seed.iso`,
    `define ${hypervisor.root}/srv/domain.xml`,
    `autostart ${name}`,
    `start ${name}`,
  );
  return {
    up,
    down: await run(
      `destroy ${name}`,
      `undefine ${name}`,
      ...[disk, seed, log].map((volume) => `vol-delete ${volume} default`),
    ),
  };
}

/** The machines are Running, so that only the watcher asks. Each is paused once it has its lease, or it would take a core. */
async function watchFleet(hypervisor: Hypervisor, site: Installation): Promise<void> {
  const counter = new VirshFaults(site);
  await site.start();
  for (let first = 0; first < FLEET; first += 5) {
    const names = Array.from({ length: 5 }, (_, index) => `fleet-${first + index}`);
    await Promise.all(
      names.map(async (name) => {
        await site.running(name, { provider: 'lab', instance: { ...instance, image: 'ipxe.iso' } });
        await hypervisor.virsh(`suspend ${name}`);
      }),
    );
  }
  const [before, intervals] = [counter.processes, 6];
  await sleep(intervals * INTERVAL_SECONDS * 1_000);
  report({
    name: `virsh processes for one interval's watch of ${FLEET} domains`,
    value: (counter.processes - before) / intervals,
    unit: '',
    target: FLEET - 1,
  });
  counter.close();
}
