import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../../model/cluster';
import type { Machine } from '../../model/machine';
import type { OwnerKind } from '../../model/owner';
import type { Pool } from '../../model/pool/schema';
import { TenureError } from '../../model/problem';
import type { Orphan } from '../../model/provider';
import { count } from '../../model/text';
import { unless } from '../http';
import type { DeleteOptions } from '../machines';
import type { Owners } from '../owners';
import type { Tenure } from '../tenure';
import { followMachines, linePrinter, runAll } from './follow';
import { print } from './output';
import { parseTarget } from './resources';

export interface DeleteCommandOptions extends DeleteOptions {
  filename?: string[];
  recursive?: boolean;
  yes?: boolean;
  wait?: boolean;
  timeout?: number;
}

interface Target {
  kind: 'machine' | OwnerKind | 'orphan';
  name: string;
  uid?: string;
  /** The version of the pool or cluster at the time when the user was asked to confirm. */
  resourceVersion?: string;
}

export async function remove(tenure: Tenure, words: string[], options: DeleteCommandOptions): Promise<void> {
  const { force, abandon, timeout } = options;
  const targets = await targetsOf(words, options);
  await confirm(tenure, targets, options.yes);

  const machines: Machine[] = [];
  const waits = [() => followMachines(tenure, machines, 'Deleted', options)];
  const request = async ({ kind, name, uid, resourceVersion }: Target): Promise<void> => {
    if (kind === 'machine') machines.push(await tenure.machines.delete(name, { uid, force, abandon }));
    else if (kind === 'orphan') waits.push(await deleteOrphan(tenure, name, options));
    else {
      const owners = ownersOf(tenure, kind);
      const owner = await owners.delete(name, { uid, force, abandon, resourceVersion });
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
  await runAll([
    ...targets.map((target) => () => request(target)),
    async () => options.wait && runAll(waits),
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
  const { kind, names } = parseTarget(words, ['machine', 'pool', 'cluster', 'orphan']);
  if (names.length === 0) throw new TenureError(400, `Name what to delete: tenure delete ${kind} NAME`);
  if (uid !== undefined && (names.length > 1 || kind === 'orphan')) {
    throw new TenureError(400, '--uid goes with one machine, pool or cluster.');
  }
  return names.map((name) => ({ kind, name, uid }));
}

/** Says how many machines each pool and cluster takes with it, and asks the user to confirm. */
async function confirm(tenure: Tenure, targets: Target[], yes = false): Promise<void> {
  let atStake = 0;
  for (const target of targets.filter(({ kind }) => kind === 'pool' || kind === 'cluster')) {
    const { kind, name } = target;
    const owner = await unless(404, ownersOf(tenure, kind).get(name));
    if (!owner) continue;
    if (!yes) target.resourceVersion = owner.metadata.resourceVersion;
    // A pool's count includes machines that lists do not show yet. A cluster's count lags, so its machines are listed.
    const machines =
      kind === 'pool' ? owner.status.machines : (await tenure.machines.list({ cluster: name })).length;
    print(`Deleting ${kind}/${name} deletes ${count(machines, 'machine')}.`);
    atStake++;
  }
  if (atStake === 0 || yes) return;

  process.stderr.write('Go on? [y/N] ');
  let answer = '';
  for await (answer of createInterface(process.stdin)) break;
  process.stdin.destroy();
  if (!process.stdin.isTTY) process.stderr.write('\n');
  if (!/^y(es)?$/i.test(answer.trim())) {
    throw new Error('Nothing was deleted. To delete without being asked, add --yes.');
  }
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
