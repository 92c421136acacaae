import type { Secrets } from '../../io/secrets';
import type { ClusterClients } from '../../kubernetes/cluster-client';
import { TenureError } from '../../model/problem';
import type { Providers } from '../../providers/runtime/configured-provider';

/**
 * The API reads providers and clusters, for what should pass through no history, such as a console. Its only write is to
 * let go of an orphaned host.
 */
export interface Platforms {
  /** Called at each request. A provider's code is loaded at the first. */
  providers(): Promise<Providers>;
  clusters: ClusterClients;
  secrets: Secrets;
}

const ABILITIES = {
  adopt: 'adopt instances',
  release: 'let go of an instance',
  reboot: 'reboot an instance',
  startScript: 'upgrade a host in place, as inPlace asks. An ssh provider can',
};

/** Refuses a request that one of these providers has no method for. */
export async function assertProvidersCan(
  platforms: Platforms,
  names: string[],
  method: keyof typeof ABILITIES,
): Promise<void> {
  const { byName } = await platforms.providers();
  const unable = names.find((name) => byName.has(name) && !byName.get(name)!.driver[method]);
  if (unable) {
    throw new TenureError(
      409,
      byName.get(unable)!.definition.loadError ?? `The provider ${unable} cannot ${ABILITIES[method]}.`,
    );
  }
}
