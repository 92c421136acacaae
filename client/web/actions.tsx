import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { AdoptionCandidate } from '../../model/adoption';
import type { Machine } from '../../model/machine';
import type { MaintenanceAction } from '../../model/machine-changes';
import { providersOf } from '../../model/pool/placements';
import type { Pool, PoolRevision } from '../../model/pool/schema';
import { count } from '../../model/text';
import { Dialog, usePage } from './dialog';
import { Headings } from './parts';

const MAINTENANCE: Record<MaintenanceAction, [verb: string, effect: string]> = {
  drain: ['Drain', 'Its Node is cordoned and its pods are evicted. It is not healed until you uncordon it.'],
  uncordon: ['Uncordon', 'Its Node takes pods again, and its pool heals it again.'],
  reboot: ['Reboot', 'It is drained, rebooted through its provider, and uncordoned once it is Ready again.'],
};

export function MaintenanceDialog({
  machine: { metadata },
  action,
}: {
  machine: Machine;
  action: MaintenanceAction;
}): VNode {
  const { client } = usePage();
  const [verb, effect] = MAINTENANCE[action];
  const act = (): Promise<string> =>
    client.machines[action](metadata.name, metadata).then(
      ({ status }) => `${status.maintenance!.state} ${metadata.name}.`,
    );
  return (
    <Dialog title={`${verb} machine ${metadata.name}?`} verb={verb} danger={action !== 'uncordon'} act={act}>
      <p>{effect}</p>
    </Dialog>
  );
}

const ROLLOUT = {
  pause: ['Pause', 'It stops replacing machines of an older template.', 'paused'],
  resume: ['Resume', 'It goes on replacing machines of an older template.', 'resumed'],
  restart: [
    'Restart',
    'Every machine is drained, destroyed and replaced, within the limits of a rollout.',
    'restarted',
  ],
} as const;

export function RolloutDialog({
  pool: {
    metadata: { name },
  },
  action,
}: {
  pool: Pool;
  action: keyof typeof ROLLOUT;
}): VNode {
  const { client } = usePage();
  const [verb, effect, done] = ROLLOUT[action];
  const act = (): Promise<string> => client.pools.rollout(name, action).then(() => `${name} is ${done}.`);
  return (
    <Dialog title={`${verb} pool ${name}?`} verb={verb} danger={action === 'restart'} act={act}>
      <p>{effect}</p>
    </Dialog>
  );
}

export function UndoDialog({
  pool: { metadata },
  revision: { number },
}: {
  pool: Pool;
  revision: PoolRevision;
}): VNode {
  const { client } = usePage();
  const act = (): Promise<string> =>
    client.pools
      .undo(metadata.name, { toRevision: number, resourceVersion: metadata.resourceVersion })
      .then(() => `${metadata.name} is rolling back.`);
  return (
    <Dialog
      title={`Roll pool ${metadata.name} back to revision ${number}?`}
      verb="Roll back"
      danger
      act={act}
    >
      <p>
        Every machine of another revision is drained, destroyed and replaced, within the limits of a rollout.
      </p>
    </Dialog>
  );
}

/** The first press shows the plan, and the second carries out exactly that plan. */
export function AdoptDialog({ cluster, pool }: { cluster: string; pool?: Pool }): VNode {
  const { client, fleet } = usePage();
  const providers = pool ? providersOf(pool.spec) : fleet!.provider.map(({ name }) => name);
  const [choice, setChoice] = useState({ provider: providers[0]!, labelSelector: '' });
  const [plan, setPlan] = useState<AdoptionCandidate[]>();
  useEffect(() => setPlan(undefined), [choice]);
  const request = { ...choice, cluster, pool: pool?.metadata.name };
  const taken = plan?.filter(({ refusal }) => !refusal) ?? [];

  const act = async (): Promise<string | undefined> => {
    if (taken.length === 0) return void setPlan(await client.adoptions.plan(request));
    const { machines, errors } = await client.adoptions.adopt(request, taken);
    if (errors.length === 0) return `Adopting ${count(machines.length, 'machine')}.`;
    setPlan(undefined);
    throw new Error(errors.join('\n'));
  };
  return (
    <Dialog
      title={`Adopt Nodes of ${cluster}`}
      verb={taken.length > 0 ? `Adopt ${count(taken.length, 'Node')}` : 'Find Nodes'}
      act={act}
    >
      <p>Tenure takes over Nodes and their instances as they are, without a reboot or a drain.</p>
      <div class="filters">
        <select
          aria-label="Provider"
          value={choice.provider}
          onChange={({ currentTarget }) => setChoice({ ...choice, provider: currentTarget.value })}
        >
          {providers.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
        <input
          aria-label="Node selector"
          placeholder="Only Nodes with labels such as team=blue"
          value={choice.labelSelector}
          onInput={({ currentTarget }) => setChoice({ ...choice, labelSelector: currentTarget.value })}
        />
      </div>
      {plan?.length === 0 && <p class="empty">No Node matches.</p>}
      {plan?.[0] && (
        <table class="wraps">
          <Headings names={['Node', 'Instance', 'Detail']} />
          <tbody>
            {plan.map(({ node, instanceId, matchedBy, refusal, warnings }) => (
              <tr key={node}>
                <th scope="row">{node}</th>
                <td>{instanceId}</td>
                <td class={refusal ? 'quiet' : warnings[0] && 'warn'}>
                  {refusal ?? [`Matched by its ${matchedBy}.`, ...warnings].join(' ')}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </Dialog>
  );
}
