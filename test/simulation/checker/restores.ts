import { isServer } from '../../../model/machine/roles';
import { DAY, HOUR, kernel } from '../kernel';
import { filesInMemory } from '../substitutes/files';
import { labelOf } from '../world/records';
import type { Ledger } from './ledger';

/** What Tenure promises about a managed cluster's snapshots, and about its restore from one. */
export function checkRestores(ledger: Ledger) {
  const { world, requests } = ledger;

  world.on('clusterRestoring', ({ cluster, servers }, first, revision) => {
    const { name } = cluster;
    const asked = requests.find('POST clusters restore', name);
    if (asked.length === 0) {
      world.violate('nothing is restored unasked', `${first.host} restores ${name}.`, name);
    }
    if (revision <= cluster.api.objects.version && !ledger.isInRace(ledger.restoredAt)) {
      world.violate('the revision moves forward', `${name} is restored at the revision ${revision}.`, name);
    }
    // A person's word covers a host that Tenure cannot reach, and a VM without its tags looks gone.
    const isExcused = asked.some(({ body }) => body?.assumeOff) || ledger.restoredAt > -Infinity;
    const old = [...servers].find(
      ({ host, isLost, isMember }) =>
        isMember && !isLost && host.isOn && (host.isReachable || !(isExcused || ledger.isTamperedWith(host))),
    );
    if (old && (!isExcused || ledger.of(old.host)?.state === 'live')) {
      world.violate(
        'old members are off',
        `${first.host} restores ${name}, while ${old.host} runs.`,
        name,
        old.nodeName,
      );
    }
  });

  ledger.on('deleting', ({ record }) => {
    if (!record.deletion!.forRestore || isServer(record.spec.roles)) return;
    world.violate('worker nodes stay', `A restore deletes ${labelOf(record)}.`, record.metadata.name);
  });

  world.on('settled', () => {
    for (const { metadata, spec, status, deletion } of world.records.clusters.values()) {
      const violate = (rule: string, what: string) =>
        world.violate(rule, `${metadata.name} ${what}.`, metadata.name);
      const { restore, snapshots = [], foundedAt, snapshotMissedAt, snapshotError } = status;
      if (restore?.phase === 'Running' && !restore.message) {
        violate('everything settles', 'is being restored, and does not say what it waits for');
      }
      if (!foundedAt || deletion || ledger.restoredAt > -Infinity) continue;
      const last = snapshots.at(-1);
      if (last && !filesInMemory.has(last.file)) {
        violate('the last good snapshot stays', `has lost ${last.file}`);
      }
      const isLate = kernel.now - Date.parse(last?.time ?? foundedAt) > DAY + 2 * HOUR;
      if (isLate && !spec.snapshots?.schedule && !snapshotMissedAt && !snapshotError) {
        violate('a missed snapshot shows', 'has had no snapshot for over a day, and does not say so');
      }
    }
  });
}
