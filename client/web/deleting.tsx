import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Cluster } from '../../model/cluster';
import type { Machine } from '../../model/machine';
import { POOL_LABEL } from '../../model/pool/members';
import type { Pool } from '../../model/pool/schema';
import type { Orphan } from '../../model/provider';
import { count } from '../../model/text';
import type { Client } from '../client';
import { Dialog, usePage } from './dialog';

/** Returns the sentences that say what deleting this resource will do. */
export function consequences(target: Machine | Pool | Cluster): string {
  if (target.kind !== 'Machine') {
    const machines = count(target.status.machines, 'machine');
    return target.kind === 'Pool'
      ? `Its ${machines} will be drained and destroyed, with their disks.`
      : `Its pools and its ${machines} will be destroyed, with their disks. They are drained only if the cluster has nodes that outlive them.`;
  }
  const { metadata, spec, status } = target;
  if (spec.adopt && !status.instanceState) return 'Its adoption is undone, which destroys nothing.';
  const instance = `instance${status.instanceId ? ` ${status.instanceId}` : ''} on ${spec.provider}`;
  const pool = metadata.labels[POOL_LABEL];
  const sentences = {
    Pending: 'It stops waiting for the name. It has made nothing yet.',
    Provisioning: `Its create is stopped and undone, which destroys its ${instance} with its disks.`,
    Running: `${spec.cluster ? `It is drained and removed from ${spec.cluster}. ` : ''}Its ${instance} is destroyed, with its disks.`,
    Failed: `Whatever is left of it is destroyed, its ${instance} too, and its name becomes free.`,
    Deleting: 'It is being deleted already. The options below are added to that.',
    Deleted: 'It is gone already.',
  };
  return `${sentences[status.phase]}${pool ? ` The pool ${pool} makes another if it is then short of one.` : ''}`;
}

const KEPT =
  'Nothing is drained or destroyed. Tenure takes its marks off, and can adopt what it has let go of again.';

const OPTIONS = {
  force: ['Force', 'Skips the drain and the hooks. Pods are stopped whatever their disruption budgets say.'],
  abandon: [
    'Abandon',
    'Destroys what can be reached, gives up on the rest, and frees the name. What it gives up on is listed as a leftover.',
  ],
  keep: ['Keep', 'Lets go of the instances and Nodes, which run on without Tenure.'],
  shrink: ['Shrink', "Lowers the pool's replicas by one, so that it makes no other."],
} as const;

/**
 * Returns the current state of the resource on which a dialog was opened. If it is gone, returns its last known state.
 */
export function useCurrent<Resource extends Machine | Pool | Cluster>(opened: Resource): Resource {
  const { fleet } = usePage();
  const all = fleet?.[opened.kind.toLowerCase() as 'machine' | 'pool' | 'cluster'] ?? [];
  return (all.find(({ metadata }) => metadata.uid === opened.metadata.uid) as Resource | undefined) ?? opened;
}

export function readAgain(
  client: Client,
  { kind, metadata: { name, uid } }: Machine | Pool | Cluster,
): Promise<Machine | Pool | Cluster> {
  if (kind === 'Machine') return client.machines.get(name, { uid });
  return (kind === 'Pool' ? client.pools : client.clusters).get(name);
}

/**
 * The page can lag behind the service. This check stops a delete if the resource differs from what the dialog has
 * shown.
 */
export async function assertAsShown(client: Client, shown: Machine | Pool | Cluster): Promise<void> {
  const { name } = shown.metadata;
  const now = await readAgain(client, shown);
  if (consequences(now) === consequences(shown)) return;
  throw new Error(`Nothing was deleted, because ${name} has just changed. ${consequences(now)}`);
}

export function DeleteDialog({ target: opened }: { target: Machine | Pool | Cluster }): VNode {
  const { client } = usePage();
  const target = useCurrent(opened);
  const [options, setOptions] = useState({ force: false, abandon: false, keep: false, shrink: false });
  const { name, uid, resourceVersion } = target.metadata;
  const offered = (['force', 'abandon', 'keep', 'shrink'] as const).filter(
    (option) => option !== 'shrink' || target.metadata.labels[POOL_LABEL],
  );
  const act = async (): Promise<string> => {
    await assertAsShown(client, target);
    const request = { uid, resourceVersion, ...options };
    await { Machine: client.machines, Pool: client.pools, Cluster: client.clusters }[target.kind].delete(
      name,
      request,
    );
    return `${name} is being deleted.`;
  };
  return (
    <Dialog title={`Delete ${target.kind.toLowerCase()} ${name}?`} verb="Delete" danger act={act}>
      <p>{options.keep ? KEPT : `${consequences(target)} This cannot be taken back.`}</p>
      {target.spec.protected && (
        <p class="callout warn">
          It is protected, so the delete will be refused. Edit it to remove the protection.
        </p>
      )}
      {offered.map((option) => (
        <label key={option} class="option">
          <input
            type="checkbox"
            checked={options[option]}
            onChange={() => setOptions({ ...options, [option]: !options[option] })}
          />
          <span>
            <strong>{OPTIONS[option][0]}.</strong> {OPTIONS[option][1]}
          </span>
        </label>
      ))}
    </Dialog>
  );
}

export function DestroyOrphanDialog({ orphan: { provider, instanceId, name } }: { orphan: Orphan }): VNode {
  const { client } = usePage();
  const act = (): Promise<string> =>
    client.orphans.delete(provider, instanceId).then(() => `${instanceId} is being destroyed.`);
  return (
    <Dialog title={`Destroy instance ${instanceId}?`} verb="Destroy" danger act={act}>
      <p>
        It was made on {provider} for a machine named {name}, which no longer claims it. It is drained if it
        has a Node, and destroyed with its disks. This cannot be taken back.
      </p>
    </Dialog>
  );
}
