import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { definitions } from '../client/controller/definitions';
import { collectionOf, type TenureObject } from '../client/controller/objects';
import { poolSpec, TestObject } from '../test/gitops/rig';
import { Kubernetes, KUBERNETES_MISSING } from '../test/support/kubernetes';
import { until } from '../test/support/waiting';
import { withOpenNebula } from '../test/support/with-opennebula';
import { median, perSecond, report, samples, timed } from './figures';

const OBJECTS = Number(process.env.TENURE_BENCH_OBJECTS ?? 1_000);
/** It is longer than the controller's resync, and than a watch lasts. */
const IDLE_MS = 40_000;
const CHANGES = 21;

/** The objects are pools without machines, so that only the controller has work. */
export async function gitops(): Promise<void> {
  if (KUBERNETES_MISSING) return console.log(`Skipping the controller: it needs ${KUBERNETES_MISSING}.`);
  const [{ site, close }, cluster] = await Promise.all([withOpenNebula(), Kubernetes.start()]);
  const pool = (index: number): TestObject => new TestObject(cluster, 'Pool', `pool-${index}`);
  const isReady = ({ metadata, status }: TenureObject): boolean =>
    status?.observedGeneration === metadata.generation && status.conditions?.[0]?.status === 'True';
  const untilReady = (): Promise<unknown> =>
    until(
      async () => (await cluster.admin.list<TenureObject>(collectionOf('Pool'))).items.every(isReady),
      600_000,
    );
  const kubernetesWrites = (): number =>
    cluster.requests().filter(({ verb }) => !['get', 'list', 'watch'].includes(verb)).length;

  try {
    await Promise.all([site.start(), cluster.define(definitions())]);
    // The API server's audit log follows this account.
    await cluster.kubectl(
      'create clusterrolebinding bench --clusterrole cluster-admin --serviceaccount kube-system:tenure',
    );
    const env = {
      ...site.env,
      TENURE_URL: site.url,
      KUBECONFIG: site.write('kubeconfig', cluster.kubeconfig()),
    };
    let controller = await site.spawn(['controller'], { env }).printed(/Watching the pools/);
    const creating = await timed(async () => {
      await perSecond(OBJECTS, (index) => pool(index).create(poolSpec(0)));
      await untilReady();
    });
    report({ name: `${OBJECTS} new objects, until all are Ready`, value: creating / 1_000, unit: 's' });

    const latencies = await samples(CHANGES, (index) =>
      timed(async () => {
        const [changed, minReady] = [pool(index % OBJECTS), `${index + 1}s`];
        await changed.patch({ spec: { minReady } });
        while ((await site.tenure.pools.get(changed.name)).spec.minReady !== minReady) await sleep(10);
      }),
    );
    report({
      name: `From a change of an object to Tenure, median of ${CHANGES}`,
      value: median(latencies),
      unit: 'ms',
    });
    report({ name: '  the slowest', value: Math.max(...latencies), unit: 'ms', target: 1_000 });

    await untilReady();
    await sleep(3_000);
    await controller.stop('SIGKILL');
    const [before, relay] = [kubernetesWrites(), await countingRelay(site.url)];
    controller = await site
      .spawn(['controller'], { env: { ...env, TENURE_URL: relay.url } })
      .printed(/Following Tenure/);
    await sleep(IDLE_MS);
    const name = `Writes for ${OBJECTS} idle objects, in a restart and ${IDLE_MS / 1_000} s`;
    report({ name: `${name}, to Kubernetes`, value: kubernetesWrites() - before, unit: '', target: 0 });
    report({ name: `${name}, to Tenure`, value: relay.writes, unit: '', target: 0 });
    await controller.stop();
    relay.close();
  } finally {
    await Promise.all([close(), cluster.stop()]);
  }
}

/** Counts every request that is no read, also one that would change nothing and so leave no event. */
async function countingRelay(origin: string): Promise<{ url: string; writes: number; close(): void }> {
  const server = createServer((incoming, outgoing) => {
    const { method, url, headers } = incoming;
    if (method !== 'GET') relay.writes++;
    const onward = request(origin + url, { method, headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode!, answer.headers)),
    );
    incoming.pipe(onward.on('error', () => outgoing.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const relay = { url, writes: 0, close: (): void => server.close().closeAllConnections() };
  return relay;
}
