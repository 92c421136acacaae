// Checks a spec against the configuration, the secrets and the other resources, which a schema alone cannot do.
import { gzipSync } from 'node:zlib';
import { resolveUserData } from '../../io/user-data';
import { userDataFault } from '../../kubernetes/join/render';
import { hasProvider } from '../../model/access/scope';
import { poolNamed } from '../../model/addresses/leases';
import { ANY_VERSION, withVersion } from '../../model/cluster/managed/version';
import { clusterRefusal } from '../../model/kinds/owner';
import { joinConfigErrors, roleErrors } from '../../model/machine/join-errors';
import type { MachineSpec } from '../../model/machine/schema';
import { errorsOf } from '../../model/manifests/check';
import { type FieldError, messageOf, TenureError } from '../../model/problem';
import type { ClusterRecord } from '../../model/stored/owners';
import { parseInstance } from '../../providers/runtime/definition';
import { PLUGIN } from '../../providers/runtime/settings';
import type { Grant } from '../access';
import type { Backend } from '../backend';
import { refuseIf } from '../http/problems';

export interface AdmitOptions {
  grant: Grant;
  /** For a dry run whose cluster the same apply is about to create. */
  assumeCluster?: boolean;
  /** For a dry run whose address pools the same apply may be about to create. */
  assumeAddressPools?: boolean;
  /** For a cluster: the pools to which the same apply is about to give their windows. */
  assumePools?: string[];
  /** For a pool that exists. Its protection may have to be removed while its cluster is being deleted. */
  allowDeletingCluster?: boolean;
  /** It is false for a machine that is adopted, and for a pool that has only such machines. */
  joins?: boolean;
}

/**
 * Refuses a machine's spec, or a pool's template, that cannot work in this installation, and returns its cluster. `at` is
 * its path in its document.
 */
export async function admitMachine(
  backend: Backend,
  { name: machineName, spec }: { name: string; spec: MachineSpec },
  at: string,
  { grant, assumeCluster, assumeAddressPools, allowDeletingCluster, joins = !spec.adopt }: AdmitOptions,
): Promise<ClusterRecord | undefined> {
  const name = assumeCluster ? undefined : spec.cluster;
  const cluster = name ? await backend.use(({ clusters }) => clusters.read(name)) : undefined;
  const version = assumeCluster ? ANY_VERSION : cluster?.spec.version;
  const errors = await providerErrors(backend, withVersion(spec, version), at, machineName, grant);
  if (cluster) {
    errors.push(...roleErrors(cluster.spec, spec, at, joins), ...joinConfigErrors(cluster.spec, spec, at));
  } else if (name) errors.push({ field: `${at}.cluster`, message: `there is no cluster "${name}"` });
  const { addressPool } = spec;
  if (
    addressPool &&
    !assumeAddressPools &&
    !poolNamed(await backend.use(({ addresses }) => addresses.read()), addressPool)
  ) {
    errors.push({ field: `${at}.addressPool`, message: `there is no address pool "${addressPool}"` });
  }
  if (errors.length > 0) throw TenureError.invalid(errors);
  refuseIf(name && !allowDeletingCluster && clusterRefusal(name, cluster));
  return cluster;
}

/**
 * Any token may make a dry run, but only an admin's could put a secret to use. For the others no secret is opened, so the
 * answer says nothing of one, not even whether it exists.
 */
export const opensSecrets = ({ role }: Grant): boolean => role === 'admin';

/** `name` is the machine's, or the longest that its pool gives. */
async function providerErrors(
  { providers, secrets }: Backend,
  { provider, instance, userData, cluster, adopt, addressPool }: MachineSpec,
  at: string,
  name: string,
  grant: Grant,
): Promise<FieldError[]> {
  const definition = providers.get(provider);
  if (!definition) {
    const known = [...providers.keys()].filter((each) => hasProvider(grant, each)).join(', ');
    return [
      {
        field: `${at}.provider`,
        message: `the configuration has no provider "${provider}"; it has ${known}`,
      },
    ];
  }
  const { type, typeName, options, loadError } = definition;
  if (loadError) return [{ field: `${at}.provider`, message: loadError }];
  // An adoption creates nothing, and its instance keeps its own name.
  if (adopt) return [];
  const platform = typeName === PLUGIN ? `the provider ${provider}` : typeName;
  const fields = (): unknown => parseInstance(definition, instance, `${at}.instance`);
  const wrongFields = await errorsOf(fields);
  return [
    ...(wrongFields.length > 0
      ? wrongFields
      : await faultAt(`${at}.instance`, () =>
          type.checkInstance?.(options, fields(), { hasStaticAddress: addressPool !== undefined }),
        )),
    ...(await faultAt(`${at}.addressPool`, () =>
      addressPool && !type.staticAddresses
        ? `an instance cannot get a static address on ${platform}`
        : undefined,
    )),
    ...(await faultAt('metadata.name', () =>
      type.names?.pattern.test(name) === false
        ? `a machine cannot be named ${name} on ${platform}, where a name ${type.names.rule}`
        : undefined,
    )),
    ...(await faultAt(`${at}.userData`, async () => {
      if (typeof userData === 'object' && !opensSecrets(grant)) return undefined;
      const text = await resolveUserData(userData, secrets);
      const sent = type.compressesUserData ? gzipSync(text ?? '') : (text ?? '');
      return Buffer.byteLength(sent) > (type.userDataBytes ?? Infinity)
        ? `must be at most ${type.userDataBytes! / 1024} KiB on ${platform}${type.compressesUserData ? ', once it is compressed' : ''}`
        : userDataFault(text, type.userDataForm ?? 'cloud-init', cluster !== undefined);
    })),
  ];
}

/** Runs one check of a field. The check reports an error by returning its message, or by throwing. */
export async function faultAt(
  field: string,
  find: () => string | undefined | Promise<string | undefined>,
): Promise<FieldError[]> {
  const message = await Promise.resolve().then(find).catch(messageOf);
  return message ? [{ field, message }] : [];
}

/** Call this after a write. The cluster's delete may have begun in between, and may have missed the new resource. */
export async function refuseIfClusterCloses(
  backend: Backend,
  cluster: string | undefined,
  undo: () => Promise<unknown>,
): Promise<void> {
  const refusal = cluster && (await backend.use((store) => store.clusterRefusal(cluster)));
  if (!refusal) return;
  await undo();
  throw new TenureError(409, refusal);
}
