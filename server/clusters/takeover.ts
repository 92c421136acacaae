import { withTimeout } from '../../io/timeout';
import { distributionOf } from '../../kubernetes/distributions';
import { keyMismatches } from '../../kubernetes/takeover/key-checks';
import { whyPodIsRefused } from '../../kubernetes/takeover/key-pod';
import { HOST_FILES } from '../../kubernetes/takeover/new-hosts';
import { surveyCluster } from '../../kubernetes/takeover/survey';
import { awaitsTakeover } from '../../model/cluster/managed/state';
import { sentenceOf, TenureError } from '../../model/problem';
import type { ClusterRecord } from '../../model/stored/owners';
import { withFullStop } from '../../model/text';
import type { Grant } from '../access';
import type { Services } from '../kinds/routes';
import { opensSecrets } from '../machines/admission';

const DEADLINE_MS = 20_000;

/** Refuses a manifest that begins a takeover, with all that stands in its way. It fetches no key from a host. */
export async function admitTakeover(
  services: Services,
  record: ClusterRecord,
  existing: ClusterRecord | undefined,
  grant: Grant,
): Promise<void> {
  const { spec } = record;
  if (!awaitsTakeover({ spec, managed: existing?.managed }) || existing?.spec.version === spec.version) {
    return;
  }
  if (!opensSecrets(grant)) return;
  await services.backend.useAtOnce(({ keys }) => keys.sealing());
  const obstacles = await withTimeout(
    obstaclesTo(services, record),
    DEADLINE_MS,
    services.backend.clock,
  ).catch((error: unknown) => {
    if (error instanceof TenureError) throw error;
    return [`Tenure cannot read the cluster. ${sentenceOf(error)}`];
  });
  if (obstacles.length > 0) {
    throw TenureError.invalid(obstacles.map((message) => ({ field: 'spec.version', message })));
  }
}

async function obstaclesTo(
  { backend, platforms }: Services,
  { metadata, spec }: ClusterRecord,
): Promise<string[]> {
  const api = await platforms.clusters.get(spec).api();
  const { obstacles, found, servers, files } = await surveyCluster(
    api,
    { name: metadata.name, spec },
    {
      machines: { read: (name, uid) => backend.use(({ machines }) => machines.read(name, uid)) },
      pools: { read: (name) => backend.use(({ pools }) => pools.read(name)) },
    },
  );
  if (!found) return obstacles;
  const distribution = distributionOf(spec);
  const keyPaths = distribution.filesToFetch(spec);
  if (keyPaths.length === 0) {
    const mismatches = distribution
      .readKeys(api, spec, platforms.secrets, [])
      .then((keys) => keyMismatches(api, keys));
    obstacles.push(...(await mismatches.catch((error: unknown) => [sentenceOf(error)])));
  }
  const ifPresent = files?.ifPresent ?? [];
  const paths = [...keyPaths, ...(files?.paths ?? []), ...ifPresent];
  if (paths.length === 0) return obstacles;
  const { byName } = await platforms.providers();
  const canLogIn = servers.some(({ machine }) => byName.get(machine.spec.provider)?.driver.readFiles);
  const refusal =
    !canLogIn && servers[0] && (await whyPodIsRefused(api, servers[0].node, paths).catch(sentenceOf));
  if (!refusal) return obstacles;
  const instead = ` If new nodes get that file anyway, or need none, give the control-plane pool the annotation ${HOST_FILES}: ${ifPresent.join()}.`;
  return [...obstacles, paths.length === ifPresent.length ? withFullStop(refusal) + instead : refusal];
}
