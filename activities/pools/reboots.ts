import { healthOf } from '../../kubernetes/health';
import { isReady } from '../../kubernetes/objects';
import { hasBootedSince, noteBootId } from '../../kubernetes/reboot-note';
import type { PoolReboot } from '../../model/machine/changes';
import { refOf } from '../../model/machine/ref';
import { type Member, memberOf } from '../../model/pool/members';
import { sentenceOf, TenureError } from '../../model/problem';
import type { Dependencies } from '../dependencies';
import { callingWorkflow } from '../runtime/context';
import { sendPaced } from '../runtime/pacing';
import { windowCheck, type WindowScope } from './windows';

export interface RebootOrder extends Pick<PoolReboot, 'cause' | 'reason' | 'unlessSince'> {
  name: string;
  uid: string;
  /** It may begin only while a window is open. */
  inWindow?: boolean;
  /** Its drain also evicts the pods that have no controller. */
  force?: boolean;
}

export type RebootAnswer =
  | { outcome: 'accepted'; member: Member }
  | { outcome: 'refused'; uid: string; problem?: string }
  | { outcome: 'paused' }
  | { outcome: 'closed' };

export function rebootMembers(
  { store, clusters }: Dependencies,
  orders: RebootOrder[],
  scope: WindowScope,
): Promise<RebootAnswer[]> {
  const isWindowOpen = windowCheck(store, scope);

  async function send({ name, uid, inWindow, force, ...order }: RebootOrder): Promise<RebootAnswer> {
    const refused = (problem?: string): RebootAnswer => ({ outcome: 'refused', uid, problem });
    const before = await store.machines.read(name, uid);
    if (before?.status.phase !== 'Running') return refused();
    const ref = refOf(before);
    const [found] = await Promise.allSettled([ref.cluster && clusters.of(ref).nodeOf(ref)]);
    if (found.status === 'rejected') {
      return refused(`Nothing is rebooted while the cluster cannot be read. ${sentenceOf(found.reason)}`);
    }
    const node = found.value;
    if (await store.pause.current()) return { outcome: 'paused' };
    const isRolled = node && order.cause === 'roll';
    try {
      if (isRolled) await noteBootId(await clusters.of(ref).api(), node, order.unlessSince);
    } catch (error) {
      return refused(`Nothing is rebooted while its Node cannot be changed. ${sentenceOf(error)}`);
    }
    if (inWindow && !(await isWindowOpen())) return { outcome: 'closed' };
    // A Node that is not Ready cannot be drained. One that is Ready and has another problem still serves.
    const skipsDrain = order.cause === 'heal' && !(node && isReady(node));
    // This request may be late, and the Node may have recovered meanwhile.
    if (order.cause === 'heal' && node && healthOf(node).problems.length === 0) return refused();
    const isDone = isRolled && hasBootedSince(node, order.unlessSince);
    const forPool = {
      ...order,
      skipsDrain,
      isDone: isDone || undefined,
      wasCordoned: node?.spec?.unschedulable,
    };
    try {
      const record = await store.machines.maintain(name, {
        action: 'reboot',
        uid,
        by: callingWorkflow(),
        force: force && !skipsDrain,
        forPool,
      });
      return record ? { outcome: 'accepted', member: memberOf(record) } : refused();
    } catch (error) {
      if (error instanceof TenureError && error.status === 409) return refused();
      throw error;
    }
  }

  return sendPaced(store, orders, async (order) => ({ answer: await send(order) }));
}
