// Takes a cluster over. It only reads the cluster, apart from the pod that may have to fetch its keys.
import { randomBytes } from 'node:crypto';
import { type KubeApi, Unreachable } from '../../kubernetes/api';
import { distributionOf } from '../../kubernetes/distributions';
import { type ClusterKeys, hostAndPort } from '../../kubernetes/managed/keys';
import { readHostFiles } from '../../kubernetes/takeover/host-files';
import { keyMismatches, proveAccess } from '../../kubernetes/takeover/key-checks';
import { readFilesByPod } from '../../kubernetes/takeover/key-pod';
import { whatWorkersWouldLack } from '../../kubernetes/takeover/new-hosts';
import { type Server, surveyCluster } from '../../kubernetes/takeover/survey';
import { Backoff } from '../../model/backoff';
import type { Takeover } from '../../model/cluster/managed/takeover';
import type { ClusterStatus } from '../../model/cluster/schema';
import { PAUSED } from '../../model/installation/pause';
import { refOf } from '../../model/machine/ref';
import { isServer, runsEtcd } from '../../model/machine/roles';
import { sentenceOf } from '../../model/problem';
import type { ClusterRecord } from '../../model/stored/owners';
import { someOf } from '../../model/text';
import type { Dependencies } from '../dependencies';
import { attemptSignal } from '../runtime/context';
import { sleep } from '../runtime/sleep';
import { storeKeys } from './store-keys';

type Outcome = { takeover: Takeover } | Required<Pick<ClusterStatus, 'waitingFor' | 'stalled'>>;

export interface TakeoverActivities {
  /** Returns once the cluster's keys are sealed, or when what stands in the way has changed. */
  takeOverCluster(cluster: ClusterRecord): Promise<Outcome>;
}

const PAUSE = { firstMs: 2_000, longestMs: 60_000 };

const refusal = (reasons: string[], stalled = true): Outcome => ({
  waitingFor: `Tenure cannot take the cluster over. ${reasons.join(' ')}`,
  stalled,
});

export function takeoverActivities({
  store,
  clusters,
  providers,
  secrets,
}: Dependencies): TakeoverActivities {
  async function readOn({ node, machine }: Server, api: KubeApi, paths: string[]): Promise<string[]> {
    const provider = providers.get(machine.spec.provider);
    if (!provider.driver.readFiles) return readFilesByPod(api, node, paths);
    const host = await provider.lookUp(refOf(machine));
    if (typeof host === 'string') throw new Error(`The host of ${machine.metadata.name} is ${host}.`);
    return provider.driver.readFiles(host, paths);
  }

  /** Takes the files from the first control-plane host that gives them. It may lack those of `ifPresent`. */
  async function fetchFiles(
    api: KubeApi,
    servers: Server[],
    paths: string[],
    ifPresent: string[] = [],
  ): Promise<string[]> {
    let cause: unknown;
    for (const server of servers) {
      const { name } = server.machine.metadata;
      try {
        const contents = await readOn(server, api, paths);
        if (contents.length !== paths.length) throw new Error(`The answer of ${name} is not whole.`);
        const missing = paths.filter((path, index) => !contents[index] && !ifPresent.includes(path));
        if (missing.length > 0) throw new Error(`The host of ${name} has no ${someOf(missing)}.`);
        return contents;
      } catch (error) {
        attemptSignal()?.throwIfAborted();
        cause ??= error;
      }
    }
    throw new Error(`No control-plane host has given ${someOf(paths)}. ${sentenceOf(cause)}`);
  }

  async function lackedByWorkers(cluster: string, paths: string[]): Promise<string[]> {
    if (paths.length === 0) return [];
    const pools = (await store.pools.list()).filter(
      ({ spec: { template }, deletion }) =>
        template.cluster === cluster && !isServer(template.roles) && !deletion,
    );
    return whatWorkersWouldLack(pools, paths);
  }

  async function attempt({ metadata, spec }: ClusterRecord): Promise<Outcome> {
    if ((await store.pause.current())?.restore) return { waitingFor: PAUSED, stalled: false };
    const api = await clusters.get(spec).api();
    const { obstacles, found, servers, files } = await surveyCluster(
      api,
      { name: metadata.name, spec },
      store,
    );
    if (!found || obstacles.length > 0) return refusal(obstacles);

    const distribution = distributionOf(spec);
    const paths = distribution.filesToFetch(spec);
    const keys = await distribution.readKeys(
      api,
      spec,
      secrets,
      paths[0] ? await fetchFiles(api, servers, paths) : [],
    );
    const mismatches = await keyMismatches(api, keys);
    if (mismatches.length > 0) return refusal(mismatches);
    const members = servers.filter(({ machine }) => runsEtcd(spec, machine.spec.roles));
    await proveAccess(
      api,
      keys,
      found,
      members.flatMap(({ machine }) => machine.status.addresses),
    );

    const server = `https://${hostAndPort(found.endpoint)}`;
    const named = files
      ? await readHostFiles(files, (each) => fetchFiles(api, servers, each, files.ifPresent))
      : [];
    const lacking = await lackedByWorkers(
      metadata.name,
      named.map(({ path }) => path).filter((path) => files!.ifPresent.includes(path)),
    );
    if (lacking.length > 0) return refusal(lacking);
    const hostFiles = [...(keys.hostFiles ?? []), ...named];
    await storeKeys(store, metadata, {
      ...keys,
      hostFiles,
      server,
      handoverSeed: randomBytes(32).toString('hex'),
    });
    // The first keys stay, and an earlier attempt may have had a kubeconfig that led elsewhere.
    const sealed = await store.keys.read<ClusterKeys>(metadata.uid);
    return sealed.server === server && sealed.serverCa.key.trim() === keys.serverCa.key.trim()
      ? { takeover: { ...found, time: new Date(store.clock.now()).toISOString() } }
      : refusal([
          'It holds other keys from an earlier attempt. Delete the Cluster with --keep, and begin again.',
        ]);
  }

  return {
    async takeOverCluster(cluster) {
      for (const pause = new Backoff(PAUSE); ; await sleep(pause.next(), store.clock)) {
        const outcome = await attempt(cluster).catch((error: unknown) =>
          refusal([sentenceOf(error)], !(error instanceof Unreachable)),
        );
        if ('takeover' in outcome || outcome.waitingFor !== cluster.status.waitingFor) return outcome;
      }
    },
  };
}
