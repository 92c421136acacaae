import type { CloudEvent } from '../world/receiver';
import { fieldIn, labelOf } from '../world/records';
import type { Ledger } from './ledger';

const FAILED = 'tenure.machine.failed';

interface Story {
  name: string;
  label: string;
  /** The reasons for which it has failed, in order, and the one that it is Failed for now. */
  reasons: string[];
  current?: string;
}

/** Every failure is reported, and so is its end, in order for each resource. Without a receiver, nothing is done for one. */
export function checkNotifications({ world }: Ledger) {
  const { temporal } = world.tenure;
  const stories = new Map<string, Story>();
  /** By ID. A second copy of a notification is allowed, and does not count. */
  const received = new Map<string, CloudEvent>();
  const reported = new Map<string, CloudEvent[]>();
  const unresolved = new Map<string, CloudEvent>();
  let isMoving = false;

  world.on('machineChanged', (record) => {
    const [{ uid, name }, reason] = [record.metadata, record.status.failure?.reason];
    if (!world.receiver || !(reason ?? stories.has(uid))) return;
    const story = stories.get(uid) ?? { name, label: labelOf(record), reasons: [] };
    if (reason && reason !== story.current) story.reasons.push(reason);
    stories.set(uid, Object.assign(story, { current: reason }));
  });

  temporal.on('started', ({ start: { type, workflowId }, memo }) => {
    if (type === 'installation') isMoving = fieldIn(memo.installation).state === 'exported';
    if (type.startsWith('notifi') && !world.receiver) {
      world.violate('notifications cost nothing', `${workflowId} is started without a receiver.`);
    }
  });
  // A restore forgets what has happened since its backup. A move must forget nothing.
  temporal.on('restored', () => {
    if (isMoving) return;
    unresolved.clear();
    for (const [uid, story] of stories) {
      const reason = world.records.machines.get(uid)?.status.failure?.reason;
      Object.assign(story, { reasons: reason ? [reason] : [], current: reason });
    }
  });

  world.on('notified', (event) => {
    const { id, type, subject, data } = event;
    const violate = (rule: string, message: string) =>
      world.violate(rule, `${type} for ${subject} ${message}`, subject.split('/')[1]);
    const first = received.get(id);
    if (first && (first.type !== type || first.subject !== subject)) {
      violate('an ID names one notification', `has the ID of ${first.type} for ${first.subject}.`);
    }
    if (first) return;
    received.set(id, event);
    if (data.resolves) {
      if (!received.has(data.resolves.id)) violate('notifications are in order', 'comes before its problem.');
      unresolved.delete(data.resolves.id);
    }
    if (type !== FAILED) return;
    const earlier = reported.get(data.uid!) ?? [];
    if (earlier.some((other) => unresolved.has(other.id))) {
      violate('notifications are in order', 'comes before the end of its earlier failure.');
    }
    reported.set(data.uid!, [...earlier, event]);
    unresolved.set(id, event);
  });

  function checkAll() {
    for (const [uid, { name, label, reasons }] of stories) {
      const missing = [...reasons];
      for (const { data } of reported.get(uid) ?? []) if (data.reason === missing[0]) missing.shift();
      if (missing.length === 0) continue;
      world.violate(
        'every failure is reported',
        `${label} has failed as ${missing[0]}, and nobody was told.`,
        name,
      );
    }
    for (const { subject, data } of unresolved.values()) {
      if (world.records.machines.get(data.uid!)?.status.phase === 'Failed') continue;
      const message = `${subject} is no longer Failed, and nobody was told.`;
      world.violate('every failure is reported', message, subject.split('/')[1]);
    }
  }
  world.on('settled', checkAll);
  world.on('emptied', checkAll);
}
