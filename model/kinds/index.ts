// The kinds of manifest. The API, the CLI, the dashboard and the audit trail are built from this table. It loads no
// schema, which would slow the CLI's start, so those are listed in `model/manifests`.
import { placeOfCluster, placeOfMachine, placeOfPool } from '../access/scope';
import type { AddressPool } from '../addresses/schema';
import type { Cluster } from '../cluster/schema';
import { ageOf } from '../duration';
import { clusterHeadline, clusterWarnings, headline, poolHeadline, versionsOf } from '../machine/attention';
import type { Machine, MachineSpec } from '../machine/schema';
import { currentPlacements, providersOf, type Templates } from '../pool/placements';
import type { Pool } from '../pool/schema';
import type { Place } from '../stored/events';
import { count, formatLabels } from '../text';
import { wordOf } from './names';

export interface Resources {
  Machine: Machine;
  Pool: Pool;
  Cluster: Cluster;
  AddressPool: AddressPool;
}
export type Kind = keyof Resources;
export type Resource = Resources[Kind];

/** The cells of a table, by heading. One that ends in `*` is shown only by `-o wide`. */
export type Columns<Item> = Record<string, (item: Item, now: number) => string | number | undefined>;

export interface KindDefinition<Shown extends Resource = Resource> {
  /** What `tenure get` shows after the name. */
  columns: Columns<Shown>;
  /** The rows that `tenure describe` adds. */
  details?(resource: Shown, now: number): string[][];
  /** The line under its name in the dashboard's list. */
  summary(resource: Shown): string;
  /** Which confined tokens see it and its events. Without a place, none does unless its routes say so. */
  placeOf?(spec: Shown['spec'], name: string): Place;
  /** Its delete takes machines with it, and so takes time. Any other kind but a Machine is gone at once. */
  hasMachines?: boolean;
}

const AGE = ({ metadata }: Resource, now: number): string => ageOf(metadata.creationTimestamp, now);

export const KINDS: { [Each in Kind]: KindDefinition<Resources[Each]> } = {
  Machine: {
    columns: {
      PHASE: ({ status }) => status.phase,
      PROVIDER: ({ spec }) => spec.provider,
      INSTANCE: ({ status }) => status.instanceId,
      ADDRESS: ({ status }) => status.addresses[0],
      AGE,
      'CLUSTER*': ({ spec }) => spec.cluster,
      'ROLES*': ({ spec }) => spec.cluster && spec.roles?.join(),
      'VERSION*': ({ status }) => status.version,
      'STATE*': ({ status }) => status.instanceState,
      'UID*': ({ metadata }) => metadata.uid,
      'LABELS*': ({ metadata }) => formatLabels(metadata.labels),
      DETAIL: (machine) => headline(machine),
    },
    summary: headline,
    placeOf: placeOfMachine,
  },

  Pool: {
    columns: {
      DESIRED: ({ status }) => status.desired,
      READY: ({ status }) => status.ready,
      UPDATED: ({ status }) => status.updated,
      FAILED: ({ status }) => status.failed,
      AGE,
      'PROVIDER*': ({ spec }) => providersOf(spec).join(),
      'CLUSTER*': ({ spec }) => spec.template.cluster,
      'NAMING*': ({ spec }) => spec.naming,
      'CHANGED*': ({ status: { lastChange } }) => lastChange && `${lastChange.action} by ${lastChange.by}`,
      DETAIL: poolHeadline,
    },
    summary: poolHeadline,
    placeOf: placeOfPool,
    hasMachines: true,
  },

  Cluster: {
    columns: {
      DISTRIBUTION: ({ spec }) => spec.distribution,
      STATE: ({ status }) => (status.phase === 'Deleting' ? status.phase : status.state),
      MACHINES: ({ status }) => status.machines,
      AGE,
      'VERSIONS*': versionsOf,
      DETAIL: clusterHeadline,
    },
    details: (cluster, now) => {
      const { snapshots = [], nextSnapshotAt, restore } = cluster.status;
      return [
        ...clusterWarnings(cluster).map((warning) => ['Warning:', warning]),
        ...snapshots.map(({ file, time }) => ['Snapshot:', `${file} (${ageOf(time, now)} ago)`]),
        ...(nextSnapshotAt ? [['Next snapshot:', nextSnapshotAt]] : []),
        ...(restore
          ? [['Restore:', `${restore.step ?? restore.phase}, from ${restore.snapshot}. ${restore.message}`]]
          : []),
      ];
    },
    summary: ({ spec, status }) =>
      status.waitingFor ||
      [spec.distribution, status.version, count(status.machines, 'machine')].filter(Boolean).join(' · '),
    placeOf: (_, name) => placeOfCluster(name),
    hasMachines: true,
  },

  AddressPool: {
    columns: {
      RANGES: ({ spec }) => spec.ranges.join(),
      PREFIX: ({ spec }) => spec.prefix,
      LEASED: ({ status }) => status.leases.length,
      FREE: ({ status }) => status.free,
      AGE,
      'GATEWAY*': ({ spec }) => spec.gateway,
    },
    details: ({ status: { leases } }, now) => [
      ...(leases.length > 0 ? [['ADDRESS', 'MACHINE', 'UID', 'AGE']] : []),
      ...leases.map(({ address, machine, uid, since }) => [address, machine, uid, ageOf(since, now)]),
    ],
    summary: ({ spec }) => spec.ranges.join(', '),
  },
};

export const KIND_NAMES = Object.keys(KINDS) as Kind[];

export const definitionOf = (kind: Kind): KindDefinition => KINDS[kind] as KindDefinition;

/** Finds a kind by its word, such as `addresspool`. */
export const kindCalled = (word: string | undefined): Kind | undefined =>
  KIND_NAMES.find((kind) => wordOf(kind) === word);

/** The kinds' words, with those of other things placed after the kinds that are about machines. */
export function kindWords<const Other extends string = never>(
  ...others: Other[]
): (Lowercase<Kind> | Other)[] {
  const first = KIND_NAMES.filter((kind) => kind === 'Machine' || KINDS[kind].hasMachines);
  return [...new Set([...first.map(wordOf), ...others, ...KIND_NAMES.map(wordOf)])];
}

export const hasMachines = (resource: Resource): resource is Pool | Cluster =>
  Boolean(KINDS[resource.kind].hasMachines);

/** The specs from which a machine or a pool's machines are made. */
export function machineSpecsOf({ kind, spec }: { kind: Kind; spec: object }): MachineSpec[] {
  if (kind === 'Pool') return currentPlacements(spec as Templates).map((placement) => placement.spec);
  return kind === 'Machine' ? [spec as MachineSpec] : [];
}
