import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Cluster } from '../../model/cluster/schema';
import { nounOf } from '../../model/kinds/names';
import type { Machine } from '../../model/machine/schema';
import { POOL_LABEL } from '../../model/pool/members';
import type { Pool } from '../../model/pool/schema';
import { TenureError } from '../../model/problem';
import type { Orphan } from '../../model/provider/schema';
import { count } from '../../model/text';
import type { Client } from '../client';
import { Dialog, NotLoaded, Option, usePage } from './dialog';
import { usePolled } from './live';
import { actOnShown, useCurrent } from './shown';

type Target = Machine | Pool | Cluster;

const OPTIONS = {
  force: ['Force', 'Skips the drain and the hooks. Pods are stopped whatever their disruption budgets say.'],
  abandon: [
    'Abandon',
    'Gives up on what cannot be reached, and frees the name. What it gives up on is listed as a leftover.',
  ],
  keep: ['Keep', 'Lets go of the instances and Nodes, which run on without Tenure.'],
  shrink: ['Shrink', "Lowers the pool's replicas by one, so that it makes no other."],
} as const;
type Options = Partial<Record<keyof typeof OPTIONS, boolean>>;

/** Returns the sentences that say what deleting this machine with these options will do. */
export function consequences(machine: Machine, options: Options = {}): string {
  return `${fateOfMachine(machine, options)} ${reactionOfPool(machine, options)}`.trim();
}

const KEPT = 'Nothing is drained or destroyed. Tenure takes its marks off';

function fateOfOwner({ kind }: Pool | Cluster, size: number, { keep, force }: Options): string {
  const machines = count(size, 'machine');
  if (keep) {
    return `${KEPT} the instances of its ${machines}, and forgets them and the ${kind.toLowerCase()}.`;
  }
  const all = kind === 'Pool' ? `Its ${machines}` : `Its pools and its ${machines}`;
  if (force) return `${all} will be destroyed without a drain, with their disks.`;
  return kind === 'Pool'
    ? `${all} will be drained and destroyed, with their disks.`
    : `${all} will be destroyed, with their disks. They are drained only if the cluster has nodes that outlive them.`;
}

function fateOfMachine({ spec, status }: Machine, { keep, force }: Options): string {
  if (spec.adopt && !status.instanceState) return 'Its adoption is undone, which destroys nothing.';
  const instance = `instance${status.instanceId ? ` ${status.instanceId}` : ''} on ${spec.provider}`;
  if (keep) return `${KEPT} its ${instance}, and forgets the machine.`;
  const removal = force
    ? `It is removed from ${spec.cluster} without a drain. `
    : `It is drained and removed from ${spec.cluster}. `;
  return {
    Pending: 'It stops waiting for the name. It has made nothing yet.',
    Provisioning: `Its create is stopped and undone, which destroys its ${instance} with its disks.`,
    Running: `${spec.cluster ? removal : ''}Its ${instance} is destroyed, with its disks.`,
    Failed: `Whatever is left of it is destroyed, its ${instance} too, and its name becomes free.`,
    Deleting: 'It is being deleted already.',
    Deleted: 'It is gone already.',
  }[status.phase];
}

function reactionOfPool({ metadata: { labels } }: Machine, { shrink }: Options): string {
  const pool = labels[POOL_LABEL];
  if (!pool) return '';
  return shrink
    ? `The pool ${pool} then has one replica less.`
    : `The pool ${pool} makes another if it is then short of one.`;
}

/** Asks the service how many machines a delete would take, or why it would refuse. */
async function dryRun(client: Client, target: Target): Promise<{ size: number; refusal?: string }> {
  const { name, uid } = target.metadata;
  try {
    const { status } = await client.resources(target.kind).delete(name, { uid, dryRun: true });
    return { size: status.preview!.destroy + status.preview!.edit };
  } catch (error) {
    if (error instanceof TenureError && error.status < 429) return { size: 0, refusal: error.message };
    throw error;
  }
}

export function DeleteDialog({ target: opened }: { target: Target }): VNode {
  const { client } = usePage();
  const [target, isRead] = useCurrent(opened);
  const [options, setOptions] = useState<Options>({});
  const { name, labels, deletionTimestamp } = target.metadata;
  // Only a first request can keep or shrink. An option that is ticked stays in view, because it is sent.
  const isOffered = {
    force: true,
    abandon: true,
    keep: !deletionTimestamp,
    shrink: !deletionTimestamp && labels[POOL_LABEL] !== undefined,
  };
  const offered = (Object.keys(OPTIONS) as (keyof Options)[]).filter(
    (each) => isOffered[each] || options[each],
  );
  const { value: check, problem } = usePolled(
    () => dryRun(client, target),
    [target.metadata.resourceVersion, target.kind === 'Machine' || target.status.machines],
  );
  const fateOf = (each: Target): string =>
    each.kind === 'Machine' ? consequences(each, options) : fateOfOwner(each, check!.size, options);

  const act = async (): Promise<string> => {
    if (check!.refusal) throw new Error('Nothing was done.');
    const request = { ...options, ...(target.kind !== 'Machine' && { maxDestroy: check!.size }) };
    await actOnShown<Target, unknown>(
      client,
      target,
      (assumed) => client.resources(target.kind).delete(name, { ...assumed, ...request }),
      fateOf,
    );
    return options.keep
      ? `Tenure is letting go of ${name}, and destroys nothing.`
      : `${name} is being deleted.`;
  };
  const label = `${nounOf(target.kind)} ${name}`;
  return (
    <Dialog
      title={options.keep ? `Let go of ${label}, and keep what runs?` : `Delete ${label}?`}
      verb={options.keep ? 'Keep' : 'Delete'}
      danger={!options.keep}
      act={isRead ? check && act : undefined}
    >
      {!check ? (
        <NotLoaded problem={problem} />
      ) : check.refusal ? (
        <p class="callout warn">{check.refusal}</p>
      ) : (
        <p>
          {fateOf(target)}{' '}
          {options.keep
            ? 'What is kept can be adopted again.'
            : deletionTimestamp
              ? 'The options below are added to the delete that is under way.'
              : 'This cannot be taken back.'}
        </p>
      )}
      <Choices offered={offered} options={options} onChange={setOptions} />
    </Dialog>
  );
}

function Choices({
  offered,
  options,
  onChange,
}: {
  offered: (keyof Options)[];
  options: Options;
  onChange: (options: Options) => void;
}): VNode {
  return (
    <>
      {offered.map((option) => (
        <Option
          key={option}
          name={OPTIONS[option][0]}
          checked={options[option]}
          onChange={(checked) => onChange({ ...options, [option]: checked })}
        >
          {OPTIONS[option][1]}
        </Option>
      ))}
    </>
  );
}

export function DestroyOrphanDialog({ orphan }: { orphan: Orphan }): VNode {
  const { client } = usePage();
  const { provider, instanceId, name, uid } = orphan;
  const [options, setOptions] = useState<Options>({});
  const act = (): Promise<string> =>
    client.orphans
      .delete(provider, instanceId, { uid, ...options })
      .then(() => `${instanceId} is being destroyed.`);
  return (
    <Dialog title={`Destroy instance ${instanceId}?`} verb="Destroy" danger act={act}>
      <p>
        It was made on {provider} for a machine named {name}, which no longer claims it. It is{' '}
        {options.force ? 'destroyed without a drain,' : 'drained if it has a Node, and destroyed'} with its
        disks. This cannot be taken back. If it runs and no cluster that Tenure knows has its Node, the delete
        needs Force, and nothing checks its etcd member.
      </p>
      <Choices offered={['force', 'abandon']} options={options} onChange={setOptions} />
    </Dialog>
  );
}
