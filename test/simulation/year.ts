// A year in the life of one large cluster that nobody attends to: a weekly window, a maximum age, upgrades and faults.
import { nextTime } from '../../model/schedule';
import { ACTIONS } from './actions';
import { edit, write } from './actions/people/edits';
import { fileOf } from './actions/people/manifests';
import { adminOf, persist, tolerating } from './actions/people/tokens';
import { turnOf } from './actions/people/upkeep';
import { checkAges } from './checker/ages';
import { watchYear } from './checker/year';
import { DAY, HOUR, kernel, MINUTE, SECOND } from './kernel';
import type { World } from './world';
import { NETWORK_PLUG_IN } from './world/kubernetes/control-plane/founding';

const NAME = 'fleet';
const WEEKS = 52;
/** It spans the hour in which daylight saving changes. */
const WINDOW = { schedule: '30 1 * * 0', duration: '8h', timeZone: 'Europe/Berlin' };
const UPGRADES = new Map([
  [9, 'v1.32.1'],
  [22, 'v1.32.4'],
  [35, 'v1.33.1'],
]);
const REBOOT_WEEK = 16;

/** What goes wrong. Each passes by itself, or is Tenure's to heal. */
const FAULTS = [
  'deleteVm',
  'stopHost',
  'rebootHost',
  'breakKubelet',
  'killProcess',
  'killTemporal',
  'takeReceiverDown',
];
const FAULTS_A_WEEK = 2;

async function found(world: World, nodes: number) {
  const turn = turnOf(world, 'founding');
  const apply = (kind: 'Cluster' | 'Pool', name: string, spec: object) =>
    write(turn, adminOf(world), fileOf(turn, kind, name, spec));
  const untilSettled = async (pool: string) => {
    while (!world.records.pools.get(pool)?.status.settled) await kernel.sleep(10 * SECOND);
  };
  const metadata = { name: NETWORK_PLUG_IN, namespace: 'kube-system' };
  world.writeSecret(NAME, JSON.stringify({ apiVersion: 'apps/v1', kind: 'DaemonSet', metadata, spec: {} }));
  world.on('clusterAdded', ({ workloads }) => workloads.add({ name: 'shop', replicas: 3, isGuarded: true }));
  await apply('Cluster', NAME, {
    distribution: 'kubeadm',
    version: 'v1.31.1',
    endpoint: { host: `${NAME}.example` },
    addons: [{ secret: NAME }],
    windows: [WINDOW],
  });
  const upkeep = { maxAge: '30d', healing: ['reboot', 'replace'] };
  const template = { provider: 'cloud', cluster: NAME };
  await apply('Pool', 'control', {
    replicas: 3,
    ...upkeep,
    template: { ...template, roles: ['control-plane'] },
  });
  await untilSettled('control');
  await apply('Pool', 'nodes', {
    replicas: nodes,
    ...upkeep,
    maxSurge: '25%',
    maxUnavailable: '10%',
    template,
  });
  await untilSettled('nodes');
}

/** One of a week's faults strikes as the window opens, and the others at any time. */
function planFaults(world: World, week: number, opensAt: number) {
  for (let number = 0; number < FAULTS_A_WEEK; number++) {
    const turn = turnOf(world, `fault/${week}/${number}`);
    const ms =
      number === 0 ? opensAt - kernel.now + turn.random.between(0, 20_000) : turn.random.between(0, 6 * DAY);
    kernel.after(ms, () => {
      // To lose one of three servers for good while another is being replaced is a matter for a restore.
      const workers = [...world.records.machines.values()].filter(({ owner }) => owner?.name === 'nodes');
      const aim = [turn.random.pick(workers)!.metadata.name];
      void ACTIONS[turn.random.pick(FAULTS)!]!.run({ ...turn, aim });
    });
  }
}

async function askFor(world: World, week: number) {
  const [turn, who, version] = [turnOf(world, `week/${week}`), adminOf(world), UPGRADES.get(week)];
  if (version) {
    await edit(turn, { kind: 'Cluster', name: NAME, what: version, who }, (spec) => (spec.version = version));
  }
  for (const pool of week === REBOOT_WEEK ? ['control', 'nodes'] : []) {
    await tolerating(
      world,
      persist(turn, () => who.tenure.pools.rollout(pool, 'reboot')),
    );
  }
}

function printProgress({ records }: World, week: number) {
  const { user, system } = process.cpuUsage();
  const [hours, seconds] = [(kernel.elapsedMs - kernel.skippedMs) / HOUR, (user + system) / 1e6];
  console.log(
    `week ${String(week).padEnd(7)}${records.deleted.size} lifecycles, ${hours.toFixed(1)} hours not quiet, ${seconds.toFixed(0)} s on a core`,
  );
}

/** The checker judges throughout, as in any episode. */
export async function liveAYear(world: World, nodes: number) {
  await found(world, nodes);
  printProgress(world, 0);
  const sumUp = watchYear(world, [WINDOW]);
  for (let week = 1; week <= WEEKS; week++) {
    await askFor(world, week);
    const opensAt = nextTime(WINDOW, kernel.now);
    planFaults(world, week, opensAt);
    await kernel.sleep(opensAt + 9 * HOUR - kernel.now);
    checkAges(world, WINDOW);
    await world.endFaults();
    await kernel.sleep(10 * MINUTE);
    printProgress(world, week);
  }
  console.log(sumUp().join('\n'));
  const [{ status }, version] = [world.records.clusters.get(NAME)!, [...UPGRADES.values()].at(-1)];
  if (status.version !== version || world.records.pools.get('nodes')!.status.reboot) {
    world.violate('everything settles', `The year ends without ${version}, or in a reboot.`, NAME, 'nodes');
  }
}
