// Counts the machines that were certainly in use whenever somebody with a quota adds one. It shares no code with the API.
import { personWithQuota, WITH_QUOTA as who } from '../actions/people/tokens';
import { kernel } from '../kernel';
import { type Ledger, RACE_MS } from './ledger';

/** What others have added within this time may not have been listed when the request was admitted. */
const UNSEEN_MS = 2 * RACE_MS;

interface Size {
  replicas: number;
  isOwn: boolean;
  /** When the pool stopped having this size. */
  until: number;
}

export function checkQuotas(ledger: Ledger) {
  const { world } = ledger;
  const sizes = new Map<string, Size[]>();
  const isRecent = (time: number) => kernel.played - time < UNSEEN_MS;
  const recentSizes = (uid: string) => (sizes.get(uid) ?? []).filter(({ until }) => isRecent(until));

  function certainlyInUse() {
    const pools = [...world.records.pools.values()].filter(({ deletion }) => !deletion);
    const replicas = pools.map(({ metadata }) => {
      const recent = recentSizes(metadata.uid);
      const since = recent.slice(
        Math.max(
          0,
          recent.findLastIndex(({ isOwn }) => isOwn),
        ),
      );
      return since.length > 0 ? Math.min(...since.map((each) => each.replicas)) : 0;
    });
    const lone = [...world.records.machines.values()].filter(
      ({ owner, metadata }) =>
        !owner &&
        (metadata.createdBy === who || !isRecent(ledger.entries.get(metadata.uid)?.seenAt ?? Infinity)),
    );
    return replicas.reduce((sum, each) => sum + each, lone.length);
  }

  function judge(what: string, name: string) {
    const [used, { quota }] = [certainlyInUse(), personWithQuota(world)];
    if (used <= quota!.machines || isRecent(ledger.restoredAt)) return;
    world.violate(
      'a quota holds',
      `${who} has ${what}, which makes ${used} machines of ${quota!.machines}.`,
      name,
    );
  }

  ledger.on('appeared', ({ record: { metadata, owner } }) => {
    if (metadata.createdBy === who && !owner) judge(`created ${metadata.name}`, metadata.name);
  });

  world.on(
    'poolChanged',
    ({ metadata: { name, uid, createdBy }, spec: { replicas }, generation, lastChange }, before) => {
      const isNew = before?.metadata.uid !== uid;
      if (!isNew && before.spec.replicas === replicas) return;
      // A shrink and an adoption change the replicas too, and leave the last request's name.
      const isOwn = isNew
        ? createdBy === who && !generation
        : lastChange?.by === who && lastChange.time !== before.lastChange?.time;
      const earlier = isNew ? [{ replicas: 0, isOwn: false, until: Infinity }] : recentSizes(uid);
      if (earlier.length > 0) earlier.at(-1)!.until = kernel.played;
      sizes.set(uid, [...earlier, { replicas, isOwn, until: Infinity }]);
      // A pool may take up again the room of the machines that it still has.
      const members = [...ledger.entries.values()].filter(
        ({ record, state, deletingSince = -Infinity }) =>
          record.owner?.name === name && (state === 'live' || isRecent(deletingSince)),
      );
      const had = Math.max(members.length, ...earlier.map((each) => each.replicas));
      if (isOwn && replicas > had) judge(`given pool ${name} ${replicas} replicas`, name);
    },
  );
}
