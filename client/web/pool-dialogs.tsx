import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { ROLLOUT, type RolloutAction, type RolloutDefinition } from '../../model/kinds/operations';
import { LIMITS } from '../../model/limits';
import { WITHHELD } from '../../model/machine/schema';
import { specSettingsOf, withSettings } from '../../model/machine/settings';
import { writeYaml } from '../../model/manifests/documents';
import { previewOf } from '../../model/manifests/preview';
import { scaleConflict } from '../../model/pool/autoscale';
import { POOL_LABEL } from '../../model/pool/members';
import type { Pool, PoolRevision } from '../../model/pool/schema';
import { count, someOf } from '../../model/text';
import { Dialog, NotLoaded, usePage, verbOf } from './dialog';
import { WaitsForResume } from './installation';
import { useFollowed } from './live';
import { Changes } from './preview';
import { actOnShown, readAgain, useCurrent } from './shown';

/** Names the machines that the pool cannot delete. */
function Protected({ pool }: { pool: Pool }): VNode | null {
  const names = usePage()
    .fleet!.machine.filter(
      ({ metadata, spec }) => spec.protected && metadata.labels[POOL_LABEL] === pool.metadata.name,
    )
    .map(({ metadata }) => metadata.name);
  return names[0] ? (
    <p class="callout warn">The pool deletes no protected machine: {someOf(names)}.</p>
  ) : null;
}

export function ScaleDialog({ pool: opened }: { pool: Pool }): VNode {
  const { client } = usePage();
  const [pool, isRead] = useCurrent(opened);
  const { metadata, spec } = pool;
  const [typed = String(spec.replicas), setTyped] = useState<string>();
  // A number field also takes such forms as 1e1.
  const isWhole = /^\d+$/.test(typed) && Number(typed) <= LIMITS.replicas;
  const replicas = Number(typed);
  const refusal = isWhole
    ? scaleConflict(pool, replicas)
    : `Give a whole number from 0 to ${LIMITS.replicas}, in digits.`;
  const change = refusal ? 0 : replicas - spec.replicas;
  const act = async (): Promise<string> => {
    if (refusal) throw new Error(`${metadata.name} was not scaled.`);
    await actOnShown(client, pool, (assumed) => client.pools.scale(metadata.name, replicas, assumed));
    return `${metadata.name} is scaled to ${replicas}.`;
  };
  return (
    <Dialog
      title={`Scale pool ${metadata.name}`}
      verb="Scale"
      danger={change < 0}
      act={isRead ? act : undefined}
    >
      <label>
        Replicas{' '}
        <input
          type="number"
          min={0}
          required
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
      </label>
      <p>
        It has {count(spec.replicas, 'replica')} now.{' '}
        {refusal ??
          (change === 0
            ? 'Nothing changes.'
            : `${count(Math.abs(change), 'machine')} will be ${change > 0 ? 'created' : 'drained and destroyed'}.`)}
      </p>
      {change !== 0 && <WaitsForResume />}
      {change < 0 && <Protected pool={pool} />}
    </Dialog>
  );
}

/** Says what a rollout does to so many machines, and when. */
function replacement(amount: number, isPaused: boolean): string {
  if (amount === 0) return 'No machine will be replaced.';
  const fate = `${count(amount, 'machine')} will be drained, destroyed and replaced, within the limits of a rollout.`;
  return isPaused ? `The pool is paused, so nothing is replaced until you resume it. Then ${fate}` : fate;
}

function noticeOf(
  { metadata: { name }, spec, status }: Pool,
  amount: number,
  isTenurePaused = false,
): string {
  const machines = count(amount, 'machine');
  if (amount > 0 && !status.paused && (spec.windows?.length || status.window)) {
    return `${name} replaces ${machines} within its maintenance windows.`;
  }
  if (amount === 0) return `${name} has no machine to replace.`;
  if (status.paused) return `${name} is paused. Once resumed, it replaces ${machines}.`;
  return isTenurePaused
    ? `${name} replaces ${machines} once Tenure is resumed.`
    : `${name} is replacing ${machines}.`;
}

/** `status.machines` also counts a rollout's surge, and the machines that are being deleted. */
const sizeOf = ({ status }: Pool): number => Math.min(status.desired, status.machines);
const outdatedIn = (pool: Pool): number => Math.max(0, sizeOf(pool) - pool.status.updated);

export function RolloutDialog({ pool: opened, action }: { pool: Pool; action: RolloutAction }): VNode {
  const { client, isPaused } = usePage();
  const [pool, isRead] = useCurrent(opened);
  const { name } = pool.metadata;
  const { replaces, done, effect: stated }: RolloutDefinition = ROLLOUT[action];
  const replaced = (each: Pool): number =>
    !replaces ? 0 : replaces === 'all' ? sizeOf(each) : outdatedIn(each);
  const effect = (each: Pool): string =>
    stated ?? replacement(replaced(each), each.status.paused && action !== 'resume');
  const [verb, amount] = [verbOf(action), replaced(pool)];
  const act = async (): Promise<string> => {
    const after = await actOnShown(
      client,
      pool,
      (assumed) => client.pools.rollout(name, action, assumed),
      effect,
    );
    return replaces ? noticeOf(after, amount, isPaused) : `${name} is ${done}.`;
  };
  return (
    <Dialog title={`${verb} pool ${name}?`} verb={verb} danger={amount > 0} act={isRead ? act : undefined}>
      <p>{effect(pool)}</p>
      {(amount > 0 || action === 'reboot') && <WaitsForResume />}
      {amount > 0 && <Protected pool={pool} />}
    </Dialog>
  );
}

export function IgnoreWindowsDialog({ pool: opened }: { pool: Pool }): VNode {
  const { client } = usePage();
  const [pool, isRead] = useCurrent(opened);
  const { name } = pool.metadata;
  const effect = (each: Pool): string =>
    each.status.reboot
      ? `${count(each.status.reboot.left, 'machine')} will be drained and rebooted or replaced.`
      : replacement(outdatedIn(each), false);
  const act = async (): Promise<string> => {
    await actOnShown(
      client,
      pool,
      (assumed) => client.pools.rollout(name, 'resume', { ...assumed, now: true }),
      effect,
    );
    return `${name} goes on now.`;
  };
  return (
    <Dialog title={`Let pool ${name} go on now?`} verb="Go on now" danger act={isRead ? act : undefined}>
      <p>
        {effect(pool)} The present rollout ignores the maintenance windows, and the next waits for them again.
      </p>
      <WaitsForResume />
    </Dialog>
  );
}

export function UndoDialog({ pool: opened, number }: { pool: Pool; number: number }): VNode {
  const { client, isPaused } = usePage();
  const { name } = opened.metadata;
  // The pool is kept with its history, so that the request has the version for which the machines were counted.
  const { value, problem } = useFollowed(async () => ({
    pool: await readAgain(client, opened),
    history: await client.pools.history(name),
  }));
  const pool = value?.pool ?? opened;
  const revision = value?.history.find((each) => each.number === number);
  const act = async (): Promise<string> => {
    const after = await actOnShown(
      client,
      pool,
      (assumed) => client.pools.undo(name, { toRevision: number, ...assumed }),
      ({ status }) => `${status.paused} ${status.lastChange?.time}`,
    );
    return noticeOf(after, revision!.outdated, isPaused);
  };
  return (
    <Dialog
      title={`Roll pool ${name} back to revision ${number}?`}
      verb="Roll back"
      danger
      act={revision && act}
    >
      {revision ? (
        <>
          <p>{replacement(revision.outdated, pool.status.paused)}</p>
          {revision.outdated > 0 && <WaitsForResume />}
          {revision.outdated > 0 && <Protected pool={pool} />}
          <Restored current={value!.history.at(-1)!} restored={revision} pool={pool} />
        </>
      ) : (
        <NotLoaded problem={problem ?? (value && `The pool no longer has a revision ${number}.`)} />
      )}
    </Dialog>
  );
}

/** The template that a rollback restores, and how it differs. Settings are in no revision, so the pool keeps its own. */
function Restored({
  current,
  restored,
  pool,
}: Record<'current' | 'restored', PoolRevision> & { pool: Pool }): VNode {
  const asManifest = ({ spec }: PoolRevision): Parameters<typeof previewOf>[1] => ({
    metadata: { labels: {} },
    spec: { ...spec, template: withSettings(spec.template, specSettingsOf(pool.spec.template)) },
  });
  const { changes } = previewOf(asManifest(current), asManifest(restored), {});
  const withoutUserData = JSON.stringify(asManifest(restored).spec, (key, value: unknown) =>
    key === 'userData' && typeof value === 'string' ? WITHHELD : value,
  );
  return (
    <>
      {changes[0] ? <Changes changes={changes} /> : <p>Its template is the same as the current one.</p>}
      <pre aria-label="Template">{writeYaml(JSON.parse(withoutUserData))}</pre>
    </>
  );
}
