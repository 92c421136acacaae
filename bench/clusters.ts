import type { Machine } from '../client';
import { Lab, LAB_MISSING, labCluster, labMachine, startWorkerIn } from '../test/support/lab';
import { poolManifest } from '../test/support/pools';
import { report } from './figures';

/** Founds a cluster of three control-plane machines and a worker node, with the real kubeadm in test hosts. */
export async function clusters(): Promise<void> {
  if (LAB_MISSING) return console.log(`Skipping the clusters: they need ${LAB_MISSING}.`);
  const lab = await Lab.start(4);
  const { tenure } = lab.site;
  try {
    await startWorkerIn(lab.site, lab.network);
    await tenure.clusters.put(labCluster('prod', {}));
    await tenure.pools.put(
      poolManifest('control', { replicas: 3, template: labMachine('prod', 'control-plane') }),
    );
    await tenure.pools.put(poolManifest('apps', { replicas: 1, template: labMachine('prod', 'worker') }));
    await tenure.clusters.waitUntilCurrent('prod', { timeoutMs: 600_000 });
    await tenure.pools.waitUntilSettled('apps');

    const timeOf = ({ status }: Machine, step: string, edge: 'startedAt' | 'finishedAt'): number =>
      Date.parse(status.steps.find(({ name }) => name === step)![edge]!);
    const machines = (await tenure.machines.list()).sort(
      (one, other) =>
        timeOf(one, 'createInstance', 'startedAt') - timeOf(other, 'createInstance', 'startedAt'),
    );
    // A machine is ready when its last wait ends. Everything from there to the next one's create is Tenure's own work.
    const gaps = machines
      .slice(1)
      .map(
        (next, index) =>
          timeOf(next, 'createInstance', 'startedAt') -
          timeOf(machines[index]!, 'waitForControlPlanePods', 'finishedAt'),
      );
    report({
      name: "Control-plane machine ready to the next one's create, slower of 2",
      value: Math.max(...gaps.slice(0, 2)),
      unit: 'ms',
      target: 3_000,
    });
    report({
      name: "The last one ready to the worker node's create",
      value: gaps[2]!,
      unit: 'ms',
      target: 3_000,
    });
  } finally {
    await lab.stop();
  }
}
