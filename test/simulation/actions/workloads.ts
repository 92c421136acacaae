// What a cluster's users do to their workloads.
import type { Actions } from './action';
import { onCluster } from './nodes';
import { outageMs } from './outages';

export const workloadActions: Actions = {
  scaleWorkload: onCluster(1, ({ cluster, random, say }) => {
    const [workload, replicas] = [
      random.pick([...cluster.workloads.replicaSets.values()]),
      random.between(0, 6),
    ];
    if (!workload || !cluster.api.isServing) return;
    say(`${workload.name} in % is scaled to ${replicas}`);
    workload.scale(replicas);
  }),

  addWorkload: onCluster(0.2, ({ cluster: { workloads, api }, random, say }) => {
    const name = random.pick(['shop', 'queue'])!;
    if (workloads.replicaSets.has(name) || !api.isServing) return;
    say(`${name} is deployed in %, with a budget`);
    workloads.add({ name, replicas: random.between(1, 3), isGuarded: true, hasVolumes: random.chance(0.3) });
  }),

  /** Its pods come back to a Node that is being drained, and their budget then closes. */
  addReturningWorkload: onCluster(0.3, ({ world, cluster, say }) => {
    const { workloads, api } = cluster;
    if (workloads.replicaSets.has('agent') || !api.isServing) return;
    say('agent is deployed in %, with a budget, and tolerates a cordon');
    const agent = workloads.add({ name: 'agent', replicas: 3, isGuarded: true, toleratesCordon: true });
    let hasClosed = false;
    api.objects.on('pods', ({ object: { metadata, spec }, before }) => {
      const isBound = metadata.labels?.app === 'agent' && spec.nodeName && before && !before.spec.nodeName;
      if (hasClosed || !isBound || !api.objects.get('nodes', spec.nodeName!)?.spec?.unschedulable) return;
      hasClosed = true;
      cluster.after(0, () => agent.setBudget(0));
      world.lasting(20_000, () => cluster.after(0, () => agent.setBudget(1)));
    });
  }),

  tightenBudget: onCluster(1, ({ world, cluster, random, say }) => {
    const workload = random.pick(
      [...cluster.workloads.replicaSets.values()].filter(({ options }) => options.isGuarded),
    );
    if (!workload || !cluster.api.isServing) return;
    const ms = outageMs(random);
    say(`for ${ms} ms, the budget of ${workload.name} in % allows no disruption`);
    workload.setBudget(0);
    world.lasting(ms, () => cluster.after(0, () => workload.setBudget(1)));
  }),
};
