// Snapshots and a restore, with the real kubeadm and etcd in test hosts.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { Machine } from '../client';
import { newKey } from '../test/support/keys';
import { ETCDCTL, Lab, LAB_MISSING, labCluster, labMachine, startWorkerIn } from '../test/support/lab';
import { poolManifest } from '../test/support/pools';
import { S3_MISSING, S3Server } from '../test/support/s3';
import { until } from '../test/support/waiting';
import { report, timed } from './figures';
import { usageOf } from './usage';

const SNAPSHOT_MB = Number(process.env.TENURE_BENCH_SNAPSHOT_MB ?? 1_000);
const PATIENCE = { timeoutMs: 600_000 };

async function found({ site: { tenure } }: Lab, replicas: number): Promise<void> {
  await tenure.clusters.put(labCluster('prod', {}));
  await tenure.pools.put(
    poolManifest('control', { replicas, template: labMachine('prod', 'control-plane') }),
  );
  await tenure.pools.waitUntilSettled('control', PATIENCE);
  await tenure.clusters.waitUntilCurrent('prod', PATIENCE);
}

/** A list lags, so this waits until it has all three. */
function serversOf({ site }: Lab): Promise<Machine[]> {
  return until(async () => {
    const listed = await site.tenure.machines.list({ phase: 'Running' });
    const machines = await Promise.all(listed.map((each) => site.read(each)));
    return machines.length === 3 && machines.every(({ status }) => status.phase === 'Running') && machines;
  });
}

/** When the first of these steps began, and when the second ended. */
function spanOf({ status: { steps } }: Machine, first: string, last = first): [number, number] {
  const step = (wanted: string) => steps.findLast(({ name }) => name === wanted)!;
  return [Date.parse(step(first).startedAt), Date.parse(step(last).finishedAt!)];
}

/** Restores a cluster of three control-plane hosts. All but the cleaning of the old hosts and the start of the new is Tenure's. */
export async function restore(): Promise<void> {
  if (LAB_MISSING) return console.log(`Skipping the restore: it needs ${LAB_MISSING}.`);
  const lab = await Lab.start(3);
  const { tenure } = lab.site;
  try {
    await startWorkerIn(lab.site, lab.network);
    await found(lab, 3);
    await tenure.clusters.snapshot('prod');
    const old = await serversOf(lab);
    const totalMs = await timed(async () =>
      tenure.clusters.waitUntilRestored(await tenure.clusters.restore('prod'), PATIENCE),
    );

    const cleanings = await Promise.all(
      old.map(async (each) => spanOf(await lab.site.read(each), 'destroyInstance')),
    );
    const cleaningMs =
      Math.max(...cleanings.map(([, end]) => end)) - Math.min(...cleanings.map(([start]) => start));
    const machines = await serversOf(lab);
    const startsMs = machines
      .map((machine) => spanOf(machine, 'createInstance', 'waitForControlPlanePods'))
      .reduce((sum, [start, end]) => sum + end - start, 0);
    const first = machines.find(({ status }) => status.steps.some(({ name }) => name === 'repairCluster'))!;
    const [from, to] = spanOf(first, 'repairCluster');
    report({ name: 'A restore of three control-plane hosts', value: totalMs / 1_000, unit: 's' });
    report({
      name: "Tenure's own part of that, with the repair of Nodes and fences",
      value: (totalMs - cleaningMs - startsMs + to - from) / 1_000,
      unit: 's',
      target: 10,
    });
  } finally {
    await lab.stop();
  }
}

/** How far a Temporal worker's memory grows while it takes and verifies a large snapshot. */
export async function snapshots(): Promise<void> {
  const missing = LAB_MISSING || S3_MISSING;
  if (missing) return console.log(`Skipping the snapshots: they need ${missing}.`);
  const lab = await Lab.start(1);
  const { site, network } = lab;
  const s3 = await S3Server.start(site.dir);
  try {
    await network.reach(s3.port);
    for (const [name, text] of Object.entries({ ...S3Server.secrets, key: newKey() })) {
      site.write(`secrets/${name}`, text);
    }
    const { providers } = parse(readFileSync(join(site.dir, 'tenure.yaml'), 'utf8'));
    const settings = { encryption: { keys: [{ secret: 'key' }] }, snapshotStores: { s3: s3.settings } };
    await Promise.all(site.programs.map((program) => program.stop()));
    await site.configure(providers, undefined, undefined, settings).start('api');
    let worker = await startWorkerIn(site, network);
    await found(lab, 1);

    const fill = `for n in $(seq ${SNAPSHOT_MB}); do head -c 1000000 /dev/urandom | ${ETCDCTL} put /ballast/$n; done 2>&1`;
    const refusals = (await lab.hosts.get('host-1')!.run(fill)).replaceAll('OK\n', '');
    if (refusals) console.log(`etcd has not taken all the data: ${refusals.slice(0, 300)}`);

    for (const store of [undefined, 's3']) {
      // A process that has grown already would hide its growth.
      await worker.stop();
      worker = await startWorkerIn(site, network);
      await site.tenure.clusters.put(labCluster('prod', { snapshots: { store } }));
      await site.tenure.clusters.waitUntilCurrent('prod', PATIENCE);
      const before = usageOf(worker).megabytes;
      let [most, bytes] = [before, 0];
      const sampling = setInterval(() => (most = Math.max(most, usageOf(worker).megabytes)), 20);
      const ms = await timed(
        async () => ({ bytes } = await site.tenure.clusters.snapshot('prod', PATIENCE)),
      ).finally(() => clearInterval(sampling));
      const name = `A snapshot of ${Math.round(bytes / 1e6)} MB to ${store ? 'S3' : 'a folder'}`;
      report({ name: `${name}, written and verified`, value: ms / 1_000, unit: 's' });
      report({
        name: "  growth of the Temporal worker's memory",
        value: most - before,
        unit: 'MB',
        target: 100,
      });
    }
  } finally {
    await Promise.all([s3.stop(), lab.stop()]);
  }
}
