import { setTimeout as sleep } from 'node:timers/promises';
import type { AddressPool } from '../../model/addresses/schema';
import type { Cluster } from '../../model/cluster';
import type { Machine } from '../../model/machine';
import type { OwnerKind } from '../../model/owner';
import type { Pool } from '../../model/pool/schema';
import { TenureError } from '../../model/problem';
import type { Orphan } from '../../model/provider';
import { count } from '../../model/text';
import { unless } from '../http';
import type { MachineDeleteOptions } from '../machines';
import type { Owners } from '../owners';
import type { Tenure } from '../tenure';
import { confirm } from './confirm';
import { followMachines, linePrinter, runAll } from './follow';
import { print } from './output';
import { parseTarget } from './resources';

export interface DeleteCommandOptions extends MachineDeleteOptions {
  filename?: string[];
  recursive?: boolean;
  yes?: boolean;
  wait?: boolean;
  timeout?: number;
}

export interface Target {
  kind: 'machine' | OwnerKind | 'orphan' | 'addresspool';
  name: string;
  uid?: string;
  /** The resource's version at the time when the user was asked to confirm. */
  resourceVersion?: string;
}

export async function remove(tenure: Tenure, words: string[], options: DeleteCommandOptions): Promise<void> {
  const targets = await targetsOf(words, options);
  if (options.shrink && targets.some(({ kind }) => kind !== 'machine')) {
    throw new TenureError(400, '--shrink applies only to machines.');
  }
  if (options.keep && targets.some(({ kind }) => kind === 'orphan')) {
    throw new TenureError(400, '--keep does not apply to orphans.');
  }
  if ((await announce(tenure, targets, options)) && !options.yes) {
    await confirm('Nothing was deleted. To delete without being asked, add --yes.');
  }
  await removeTargets(tenure, targets, options);
}

export async function removeTargets(
  tenure: Tenure,
  targets: Target[],
  options: DeleteCommandOptions,
): Promise<void> {
  const { force, abandon, keep, shrink, timeout } = options;

  const machines: Machine[] = [];
  const waits = [() => followMachines(tenure, machines, 'Deleted', options)];
  const request = async ({ kind, name, uid, resourceVersion }: Target): Promise<void> => {
    if (kind === 'machine') {
      machines.push(
        await tenure.machines.delete(name, { uid, resourceVersion, force, abandon, keep, shrink }),
      );
    } else if (kind === 'addresspool') {
      await tenure.addressPools.delete(name, { uid, resourceVersion });
      return print(`${kind}/${name} deleted`);
    } else if (kind === 'orphan') waits.push(await deleteOrphan(tenure, name, options));
    else {
      const owners = ownersOf(tenure, kind);
      const owner = await owners.delete(name, { uid, force, abandon, keep, resourceVersion });
      const show = linePrinter(`${kind}/${name}`);
      const onProgress = ({ status }: typeof owner): void =>
        show('waitingFor' in status ? status.waitingFor : status.message);
      waits.push(() =>
        owners.waitUntilDeleted(owner, { timeoutMs: timeout, onProgress }).then(() => show('Deleted')),
      );
    }
    print(`${kind}/${name} ${kind === 'machine' ? machines.at(-1)!.status.phase.toLowerCase() : 'deleting'}`);
  };
  // A target that is already gone must not keep the others from being deleted.
  const requestsFor = (isLast: boolean): (() => Promise<void>)[] =>
    targets.filter(({ kind }) => (kind === 'addresspool') === isLast).map((target) => () => request(target));
  await runAll([
    ...requestsFor(false),
    // An address pool can go only when its machines have.
    async () => (options.wait || requestsFor(true).length > 0) && runAll(waits),
    ...requestsFor(true),
  ]);
}

function ownersOf(tenure: Tenure, kind: Target['kind']): Owners<Pool | Cluster, never> {
  return kind === 'pool' ? tenure.pools : tenure.clusters;
}

async function targetsOf(
  words: string[],
  { filename, recursive, uid }: DeleteCommandOptions,
): Promise<Target[]> {
  if (filename) {
    if (words.length > 0 || uid !== undefined) {
      throw new TenureError(400, 'Give either -f or a name, not both.');
    }
    const manifests = await (await import('./manifests')).readManifests(filename, recursive);
    const targets = manifests.map(({ manifest, uid }) => ({
      kind: manifest.kind.toLowerCase() as Target['kind'],
      name: manifest.metadata.name,
      uid,
    }));
    // Clusters go last, because deleting one also deletes its pools and machines, which would then not be found.
    return targets.sort((one, other) => Number(one.kind === 'cluster') - Number(other.kind === 'cluster'));
  }
  const { kind, names } = parseTarget(words, ['machine', 'pool', 'cluster', 'orphan', 'addresspool']);
  if (names.length === 0) throw new TenureError(400, `Name what to delete: tenure delete ${kind} NAME`);
  if (uid !== undefined && (names.length > 1 || kind === 'orphan')) {
    throw new TenureError(400, '--uid goes with one machine, pool or cluster.');
  }
  return names.map((name) => ({ kind, name, uid }));
}

/**
 * Says what is at stake, and returns whether anything is. That is the machines of a pool or a cluster. At a terminal, it is
 * also a machine that is a serving node.
 */
async function announce(
  tenure: Tenure,
  targets: Target[],
  { yes, keep }: DeleteCommandOptions,
): Promise<boolean> {
  let isAtStake = false;
  for (const target of targets) {
    const { kind, name, uid } = target;
    if (kind === 'machine' && process.stdin.isTTY && process.stderr.isTTY && !yes && !keep) {
      const { metadata, spec, status } = (await unless(404, tenure.machines.get(name, { uid }))) ?? {};
      if (status?.phase !== 'Running' || !spec!.cluster) continue;
      target.uid = metadata!.uid;
      print(
        `machine/${name} is a serving node of ${spec!.cluster}. Deleting it destroys its instance and its disks.`,
      );
      isAtStake = true;
    }
    const owner =
      (kind === 'pool' || kind === 'cluster') && (await unless(404, ownersOf(tenure, kind).get(name)));
    if (!owner) continue;
    if (!yes) target.resourceVersion = owner.metadata.resourceVersion;
    // A protected one is refused without a question.
    if (owner.spec.protected) continue;
    const machines = count(await machinesOf(tenure, owner), 'machine');
    print(
      keep
        ? `Deleting ${kind}/${name} lets go of ${machines}, and destroys nothing.`
        : `Deleting ${kind}/${name} deletes ${machines}.`,
    );
    isAtStake = true;
  }
  return isAtStake;
}

/** A pool's count includes machines that lists do not show yet. A cluster's count lags, so its machines are listed. */
export async function machinesOf(
  tenure: Tenure,
  { kind, metadata, status }: Machine | Pool | Cluster | AddressPool,
): Promise<number> {
  if (kind === 'AddressPool') return 0;
  if (kind === 'Machine') return 1;
  return kind === 'Pool' ? status.machines : (await tenure.machines.list({ cluster: metadata.name })).length;
}

/**
 * Takes `provider/instance`, or the instance's ID alone if only one provider has it. Returns a function that waits
 * until it is gone.
 */
async function deleteOrphan(
  tenure: Tenure,
  name: string,
  { force, abandon, timeout: timeoutMs = Infinity }: DeleteCommandOptions,
): Promise<() => Promise<void>> {
  const matching = async (): Promise<Orphan[]> =>
    (await tenure.orphans.list()).filter(({ provider, instanceId }) =>
      [instanceId, `${provider}/${instanceId}`].includes(name),
    );
  const [orphan, ...others] = await matching();
  if (!orphan) throw new TenureError(404, `There is no orphan ${name}.`);
  if (others.length > 0) {
    throw new TenureError(
      400,
      `Several providers have an orphan ${name}. Name it as ${orphan.provider}/${name}.`,
    );
  }
  await tenure.orphans.delete(orphan.provider, orphan.instanceId, { force, abandon });
  return async () => {
    for (const deadline = Date.now() + timeoutMs; (await matching()).length > 0; await sleep(500)) {
      if (Date.now() > deadline) throw new Error(`The orphan ${name} has not gone yet.`);
    }
    print(`orphan/${name} Deleted`);
  };
}
