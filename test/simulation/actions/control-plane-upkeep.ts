// Somebody gets the alert when a control plane needs a person, also during a lull, and does what Tenure says.
import { isServer } from '../../../model/machine/roles';
import type { MachineRecord } from '../../../model/stored/machine';
import { kernel, MINUTE, NO_FRAME, SECOND } from '../kernel';
import type { World } from '../world';
import type { Turn } from './action';
import { restoreCluster } from './cluster-restores';
import { createServer } from './control-planes';
import { unprotect } from './people/remedies';
import { adminOf, tolerating, withOptions } from './people/tokens';
import { turnOf } from './people/upkeep';

const ATTEMPTS = 5;

async function deleteCluster(turn: Turn, name: string) {
  const { metadata, spec, status, deletion } = turn.world.records.clusters.get(name)!;
  if (spec.protected && !deletion) return unprotect(turn, 'Cluster', name);
  const abandon = status.waitingFor.includes('--abandon');
  const options = { uid: metadata.uid, force: abandon, abandon };
  turn.say(`admin deletes cluster ${name}${withOptions(options)}, for: ${status.waitingFor}`, name);
  return adminOf(turn.world).tenure.clusters.delete(name, options);
}

/** Nothing can join a cluster that is gone, unless it is restored. That of a founder which has failed has never been in use. */
function deleteLostCluster(turn: Turn, name: string) {
  const { records, clusters } = turn.world;
  const { spec, status } = records.clusters.get(name) ?? {};
  if (clusters.has(name) || !(spec?.kubeconfig ?? status?.foundedAt)) return undefined;
  if (status?.restore?.phase === 'Running' && !status.stalled) return undefined;
  return status?.snapshots?.length && !status.restore && turn.random.chance(0.7)
    ? restoreCluster(turn, name, adminOf(turn.world))
    : deleteCluster(turn, name);
}

function relieveLastMember(turn: Turn, { metadata: { name, uid }, spec }: MachineRecord) {
  const { records, tenure } = turn.world;
  const cluster = records.clusters.get(spec.cluster!);
  if (!records.machines.has(uid) || !cluster) return undefined;
  return tenure.admin.machines.get(name, { uid }).then(({ status }): unknown => {
    if (!status.waitingFor.includes('Add another etcd machine, or delete the cluster')) return undefined;
    const { distribution } = cluster.spec;
    return turn.random.chance(0.6)
      ? createServer(turn, { name: spec.cluster!, distribution }, false)
      : deleteCluster(turn, spec.cluster!);
  });
}

export function attendToControlPlanes(world: World) {
  /** `look` returns nothing once there is nothing more to look at. */
  function alert(name: string, look: (turn: Turn) => Promise<unknown> | undefined) {
    const turn = turnOf(world, `alert/${world.people.stamp()}`);
    async function attend() {
      for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
        await kernel.sleep(attempt * turn.random.spread(10 * SECOND, MINUTE));
        const looking = look(turn);
        if (!looking) return;
        await tolerating(world, looking, name);
      }
    }
    kernel.after(0, () => void attend(), NO_FRAME);
  }

  world.on('clusterLost', ({ name }) => alert(name, (turn) => deleteLostCluster(turn, name)));
  world.on('machineChanged', (record, before) => {
    if (!record.deletion || before?.deletion || !isServer(record.spec.roles)) return;
    alert(record.metadata.name, (turn) => relieveLastMember(turn, record));
  });
}
