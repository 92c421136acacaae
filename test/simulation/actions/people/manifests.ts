// The manifests that people write.
import type { Random } from '../../kernel/random';
import type { World } from '../../world';
import type { File } from '../../world/people';
import type { Flaw, Platform } from '../../world/platforms/platform';
import type { Turn } from '../action';

export const USER_DATA_SECRET = 'boot-script';
/** All inline user data has this word, which only an admin may read. */
export const PRIVATE = 'for-admins-only';
export const STAMP = 'example.com/edit';
export const TEAMS = ['blue', 'green'];

/** Each platform's address pools. Two providers on one network have the same. */
export const addressPoolsOf = ({ network }: Platform) =>
  [1, 21].map((first) => `from-${network.staticAddress(first).replaceAll('.', '-')}`);

export function fileOf({ world, random }: Turn, kind: File['kind'], name: string, spec: object): File {
  const labels = random.chance(0.6) ? { team: random.pick(TEAMS)! } : undefined;
  const metadata = { name, labels, annotations: { [STAMP]: world.people.stamp() } };
  return { apiVersion: 'tenure/v1', kind, metadata, spec };
}

/** Returns a value with this probability. */
const maybe = <Value>(random: Random, probability: number, ...values: Value[]) =>
  random.chance(probability) ? random.pick(values) : undefined;

export function drawUserData({ world, random }: Turn) {
  if (random.chance(0.2)) return { secret: USER_DATA_SECRET };
  const padding = random.chance(0.05) ? `# ${'x'.repeat(random.spread(2_000, 60_000))}\n` : '';
  return `#!/bin/sh\necho ${PRIVATE} ${world.people.stamp()}\n${padding}`;
}

/** The settings, which can be changed in place. */
export const SETTINGS = {
  timeouts: (random: Random) => ({
    create: maybe(random, 0.85, '2s', '20s', '30s', '30s', '1m', '1m', '1m', '3m'),
    delete: maybe(random, 0.3, '5s', '1m', '5m'),
    drain: maybe(random, 0.15, '2s', '30s', '10m'),
    detach: maybe(random, 0.1, '2s', '1m'),
  }),
  hooks: (random: Random) =>
    maybe(
      random,
      0.08,
      { preDrain: ['backup'] },
      { preTerminate: ['dns'] },
      {
        preDrain: ['backup', 'flush'],
        preTerminate: ['dns'],
      },
    ),
  protected: (random: Random) => maybe(random, 0.03, true),
};

export function drawNodeSettings(random: Random) {
  const effect = random.pick(['NoSchedule', 'PreferNoSchedule', 'NoExecute']);
  return {
    labels: maybe(random, 0.5, { tier: 'apps' }, { tier: 'batch' }),
    taints: maybe(random, 0.2, [{ key: 'example.com/dedicated', effect }]),
    startupTaints: maybe(random, 0.1, [{ key: 'example.com/starting', effect: 'PreferNoSchedule' }]),
  };
}

export function drawPlatform({ world, random }: Turn, count = 1) {
  const machines = [...world.records.machines.values()];
  const hasRoom = ({ name, capacity }: Platform) =>
    capacity === Infinity || machines.filter(({ spec }) => spec.provider === name).length + count <= capacity;
  return random.weighted([...world.platforms.values()], (each) => each.weight * (hasRoom(each) ? 1 : 0.05))!;
}

/** Returns the name of a Cluster that takes nodes, if there is one. */
export function drawCluster({ world, random }: Turn) {
  const all = [...world.records.clusters.values()];
  const cluster = random.weighted(all, ({ deletion, spec, founding }) => {
    if (deletion) return 0.05;
    return spec.kubeconfig ? 1 : founding?.foundedAt ? 0.4 : 0.05;
  });
  return cluster?.metadata.name;
}

function drawAddressPool({ world, random }: Turn, platform: Platform) {
  const known = addressPoolsOf(platform).filter((name) => world.people.addressPools.has(name));
  return platform.features.staticAddresses ? maybe(random, 0.3, ...known) : undefined;
}

export function drawInstance({ random }: Turn, platform: Platform, flawed = 0.04) {
  const flaw = maybe<Flaw>(random, flawed, 'noAddress', 'rejected', 'noRoom');
  return { ...platform.instance(random), ...(flaw && platform.flawedInstance(flaw)) };
}

export function drawMachineSpec(turn: Turn, platform = drawPlatform(turn)) {
  const { random } = turn;
  const cluster = random.chance(0.85) ? drawCluster(turn) : undefined;
  return {
    provider: platform.name,
    instance: drawInstance(turn, platform),
    cluster,
    node: cluster && random.chance(0.25) ? drawNodeSettings(random) : undefined,
    userData: random.chance(0.15) ? drawUserData(turn) : undefined,
    addressPool: drawAddressPool(turn, platform),
    onFailure: maybe(random, 0.08, 'keep'),
    timeouts: SETTINGS.timeouts(random),
    hooks: SETTINGS.hooks(random),
    protected: SETTINGS.protected(random),
  };
}

/** A zone or a fallback on another provider keeps none of the template's own fields. */
function drawPlacement(turn: Turn, template: { provider: string; instance: object }, zone?: string) {
  const { world, random } = turn;
  const own = world.platforms.get(template.provider)!;
  const platform = random.chance(0.8) ? own : drawPlatform(turn);
  if (platform === own) return { instance: own.instance(random, zone ?? random.pick(own.zones)) };
  const without = Object.fromEntries(Object.keys(template.instance).map((field) => [field, null]));
  const instance = { ...without, ...platform.instance(random), ...platform.instance(random, zone) };
  return { provider: platform.name, instance, addressPool: null };
}

export function drawPlacements(turn: Turn, template: { provider: string; instance: object }) {
  const { world, random } = turn;
  const names = random.some(world.platforms.get(template.provider)!.zones, 0.8);
  const hasZones = names.length > 0 && random.chance(0.35);
  return {
    zones: hasZones ? names.map((name) => ({ name, ...drawPlacement(turn, template, name) })) : undefined,
    fallbacks: random.chance(0.15) ? [drawPlacement(turn, template)] : undefined,
  };
}

/** The limits of a pool's rollouts and healing. */
export function drawLimits({ world, random }: Turn, naming: string | undefined) {
  const { poolFactor } = world.people;
  // Few leave a large pool to roll one machine at a time.
  const limit = (probability: number, ...values: (number | string)[]) =>
    maybe(random, 1 - (1 - probability) / poolFactor, ...values);
  return {
    maxSurge: naming === 'ordinal' ? undefined : limit(0.5, 0, 2 * poolFactor, 3 * poolFactor, '50%'),
    maxUnavailable: limit(0.4, poolFactor, 2 * poolFactor, '100%'),
    maxUnhealthy: maybe<number | string>(random, 0.4, 1, '50%', '100%'),
    healing: maybe(random, 0.35, ['reboot', 'replace']),
    minReady: maybe(random, 0.15, '1s', '10s', '2m'),
    unhealthyAfter: maybe<object>(
      random,
      0.7,
      { Ready: '5s' },
      { Ready: '30s' },
      { Ready: '30m' },
      {
        Ready: '20s',
        DiskPressure: '10s',
      },
    ),
  };
}

/** The bounds are those of a small pool. */
export const drawReplicas = ({ world: { people }, random }: Turn, least: number, most: number) =>
  random.between(least * people.poolFactor, most * people.poolFactor);

export function drawPoolSpec(turn: Turn) {
  const { random } = turn;
  const [replicas, naming] = [drawReplicas(turn, 1, 4), maybe(random, 0.4, 'ordinal')];
  const template = drawMachineSpec(turn, drawPlatform(turn, replicas + 1));
  return {
    replicas: maybe(random, 0.95, replicas),
    naming,
    template,
    ...drawPlacements(turn, template),
    ...drawLimits(turn, naming),
    autoscale: template.cluster ? maybe(random, 0.05, { min: 1, max: replicas + 2 }) : undefined,
    protected: SETTINGS.protected(random),
  };
}

export const writeUserDataSecret = (world: World) =>
  world.writeSecret(USER_DATA_SECRET, `#!/bin/sh\necho booted ${world.people.stamp()}\n`);
