// `tenure serve` with a real cluster, whose platform and kubelets answer at once.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { ignoringStatus } from '../../kubernetes/api';
import { diskFrom } from '../../test/stand-ins/node/kubelet';
import type { Vm } from '../../test/stand-ins/opennebula/vm';
import { type Json, Kubernetes } from '../../test/support/kubernetes';
import { poolManifest } from '../../test/support/pools';
import { eventually } from '../../test/support/waiting';
import { asNode, putCluster } from '../../test/support/with-kubernetes';
import { withOpenNebula } from '../../test/support/with-opennebula';
import type { World } from '../rig';
import type { Running } from '../usage';
import type { Build } from './builds';

export interface Stage extends World {
  /** Tenure's own processes, and Temporal's. */
  served: Record<string, Running>;
  /** Those, and the cluster's. */
  processes: Record<string, Running>;
  /** Resolves when the pool has settled at that size. */
  scale: (pool: string, replicas: number) => Promise<void>;
}

export async function onStage<Result>(
  build: Build,
  work: (stage: Stage) => Promise<Result>,
): Promise<Result> {
  // These kubelets send no heartbeats, which must not make their Nodes unready.
  const [world, cluster] = await Promise.all([
    withOpenNebula({ watchInterval: '10s' }),
    Kubernetes.start({}, { gracePeriod: '24h' }),
  ]);
  const { site, one } = world;
  try {
    one.listeners.push((vm) => void (vm.state === 'RUNNING' && register(cluster, vm)));
    site.write('secrets/kubeconfig', cluster.kubeconfig());
    site.program = build.program;
    site.embeds = true;
    const served = processesUnder((await site.start()).child.pid!);
    await putCluster(site, 'prod');
    const scale: Stage['scale'] = async (pool, replicas) => {
      await site.tenure.pools.put(poolManifest(pool, { replicas, template: asNode() }));
      await site.tenure.pools.waitUntilSettled(pool);
    };
    const ofCluster = cluster.programs.map(
      (each) => [each.child.spawnfile.split('/').at(-1)!, each] as const,
    );
    return await work({
      ...world,
      served,
      processes: { ...served, ...Object.fromEntries(ofCluster) },
      scale,
    });
  } finally {
    await Promise.all([world.close(), cluster.stop()]);
  }
}

/** The tests' kubelet asks for a certificate and polls for pods, which at this size would take most of a core. */
function register(cluster: Kubernetes, vm: Vm): Promise<unknown> {
  const join = parse(diskFrom(vm.userData).get('/etc/kubernetes/tenure-join.yaml')!) as Json;
  const { name, taints, kubeletExtraArgs } = join.nodeRegistration;
  const labels = (kubeletExtraArgs.find((each: Json) => each.name === 'node-labels').value as string).split(
    ',',
  );
  const now = new Date().toISOString();
  const node = {
    metadata: { name, labels: Object.fromEntries(labels.map((label) => label.split('='))) },
    spec: { taints },
    status: {
      addresses: [{ type: 'InternalIP', address: vm.address }],
      conditions: [{ type: 'Ready', status: 'True', lastHeartbeatTime: now, lastTransitionTime: now }],
    },
  };
  // Like a kubelet, it tries again. A call that got no answer in time may have counted.
  return eventually(() => ignoringStatus([409], cluster.create('/api/v1/nodes', node)));
}

function processesUnder(tenure: number): Record<string, Running> {
  const found: Record<string, Running> = { Tenure: { child: { pid: tenure } } };
  for (const pid of descendantsOf(tenure)) {
    const args = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
    if (args[1] === 'server') found.Temporal = { child: { pid } };
    else if (args.some((arg) => arg.includes('embedded-relay')) && !args[0]!.endsWith('sh')) {
      found['the relay to Temporal'] = { child: { pid } };
    }
  }
  if (!found.Temporal) throw new Error("Temporal's process was not found.");
  return found;
}

function descendantsOf(pid: number): number[] {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
  return children.map(Number).flatMap((child) => [child, ...descendantsOf(child)]);
}
