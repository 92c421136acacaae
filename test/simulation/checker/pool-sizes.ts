// Follows how many machines each pool is meant to have, by what people have asked for.
import type { PoolRecord } from '../../../model/stored/owners';
import { labelOf } from '../world/records';
import { type Entry, type Ledger, RACE_MS } from './ledger';
import { mayLand, type Request } from './requests';

interface Sizing {
  /** The machines whose deletes with `shrink` have not lowered the replicas yet. */
  owed: Entry[];
  shrinks: number;
  /** The replicas of the file that was applied last, if it is certain which one that was. */
  applied?: number;
  /** Whether an adoption has raised the replicas since that file was first applied. */
  hasAdopted: boolean;
  adoptions: number;
}

/** The replicas change only as somebody has asked, and they do change when a delete with `shrink` has been accepted. */
export function checkPoolSizes(ledger: Ledger) {
  const { world, requests } = ledger;
  const sizings = new Map<string, Sizing>();
  const sizingOf = (uid: string) =>
    sizings.get(uid) ?? sizings.set(uid, { owed: [], shrinks: 0, hasAdopted: false, adoptions: 0 }).get(uid)!;
  const open = (what: string, name: string) => requests.find(what, name).filter(mayLand);
  const replicasIn = ({ body }: Request) => body?.spec?.replicas ?? body?.replicas;

  ledger.on('appeared', ({ record }) => {
    if (!record.owner) return;
    const sizing = sizingOf(record.owner.uid);
    if (record.spec.adopt) {
      sizing.adoptions++;
      // An adoption and a shrink can reach the pool together, and then leave its replicas as they are.
      return void (sizing.owed = []);
    }
    const decidedAt = Date.parse(record.metadata.creationTimestamp);
    const shrunk = sizing.owed.find(({ deletedAt = Infinity }) => deletedAt < decidedAt);
    if (shrunk && isBeyond(record.owner, sizing)) violateShrink(shrunk, `it makes ${labelOf(record)}`);
  });

  /** A busy pool can replace another machine before it hears of the shrink, if it needs that one either way. */
  function isBeyond({ name, uid }: { name: string; uid: string }, { owed }: Sizing) {
    const staying = [...world.records.machines.values()].filter(
      ({ owner, deletion }) => owner?.uid === uid && !deletion,
    );
    return staying.length > (world.records.pools.get(name)?.spec.replicas ?? 0) - owed.length;
  }

  ledger.on('deleting', (entry) => {
    const { owner, deletion, spec, footprint } = entry.record;
    const pool = owner && deletion!.shrink && world.records.pools.get(owner.name);
    if (!pool || pool.metadata.uid !== owner.uid) return;
    const sizing = sizingOf(owner.uid);
    sizing.shrinks++;
    const isMember = !spec.adopt || footprint.adopted;
    // A count that is on its way can reach the pool in the same task as the shrink, and then leaves its replicas as they are.
    const isBeingSet = ['PUT pools', 'PUT pools scale'].some((what) => open(what, owner.name).length > 0);
    if (!isMember || isBeingSet || isBeingJoined(pool)) return;
    if (pool.spec.replicas > sizing.owed.length) sizing.owed.push(entry);
  });

  const isBeingJoined = ({ metadata, adjusted }: PoolRecord) =>
    [...world.records.machines.values()].some(
      (machine) =>
        machine.spec.adopt && machine.owner?.uid === metadata.uid && !adjusted?.[machine.metadata.uid],
    );

  function violateShrink({ record }: Entry, what: string) {
    const message = `The pool ${record.owner!.name} has not shrunk by ${labelOf(record)}, and ${what}.`;
    world.violate('a shrink lowers the replicas', message, record.owner!.name, record.metadata.name);
  }

  world.on('poolChanged', (pool, before) => {
    const { name, uid } = pool.metadata;
    if (before?.metadata.uid !== uid || before.spec.replicas === pool.spec.replicas) return;
    const sizing = sizingOf(uid);
    const change = pool.spec.replicas - before.spec.replicas;
    const { owed, applied, hasAdopted } = sizing;
    sizing.owed = [];
    // An autoscaler's count, and its bounds, are another's to decide.
    if (pool.spec.autoscale || before.spec.autoscale) return void (sizing.hasAdopted = false);

    const files = open('PUT pools', name).filter((each) => replicasIn(each) !== undefined);
    const scales = open('PUT pools scale', name);
    // A machine can make its adjustment in the same workflow task as a request.
    const explains = (each: Request) =>
      pool.spec.replicas >= replicasIn(each) - sizing.shrinks &&
      pool.spec.replicas <= replicasIn(each) + sizing.adoptions;
    const isOldFile = (each: Request) => hasAdopted && change < 0 && replicasIn(each) === applied;
    if (scales.some(explains) || files.some((each) => explains(each) && !isOldFile(each))) return;
    if (change > 0 && change <= sizing.adoptions) return void (sizing.hasAdopted = true);
    if (change < 0 && -change <= sizing.shrinks) {
      if (sizing.adoptions === 0) sizing.shrinks += change;
      return void (sizing.owed = owed.slice(-change));
    }
    const cause = files.some(isOldFile) ? 'for a file that has not changed since an adoption' : 'unasked';
    const message = `The pool ${name} goes from ${before.spec.replicas} to ${pool.spec.replicas} replicas ${cause}.`;
    world.violate('replicas change only as asked', message, name);
  });

  requests.on('asked', ({ what, name }) => {
    const uid = what.startsWith('PUT pools') && world.records.pools.get(name)?.metadata.uid;
    if (uid) sizingOf(uid).owed = [];
  });

  requests.on('accepted', (request, answer) => {
    if (request.what !== 'PUT pools' || replicasIn(request) === undefined) return;
    const sizing = sizingOf((JSON.parse(answer) as PoolRecord).metadata.uid);
    const isAlone = requests
      .find('PUT pools', request.name)
      .every((each) => each === request || (each.answeredAt ?? each.askedAt + RACE_MS) < request.askedAt);
    // A copy that was read from the API is an edit, and no file.
    const applied = isAlone && !request.body.metadata.resourceVersion ? replicasIn(request) : undefined;
    if (applied === undefined || applied !== sizing.applied) {
      Object.assign(sizing, { applied, hasAdopted: false });
    }
  });

  // What a backup has of the pool and of its machines need not fit together.
  world.tenure.temporal.on('restored', () => {
    for (const [uid, sizing] of sizings) {
      sizings.set(uid, { ...sizing, owed: [], applied: undefined, shrinks: Infinity });
    }
  });

  world.on('settled', () => {
    for (const { metadata, deletion } of world.records.pools.values()) {
      const [shrunk] = deletion ? [] : sizingOf(metadata.uid).owed;
      if (shrunk) violateShrink(shrunk, 'all is at rest');
    }
  });
}
