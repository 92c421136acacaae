// Proxmox leaves out of a list whatever the token may not see, and reports no error. So Tenure asks what it may do.
import { z } from 'zod';
import type { Endpoint } from './endpoint';
import { holds, type Resource, resources } from './resources';
import type { ProxmoxOptions } from './schema';

const ON_VMS = [
  'VM.Allocate',
  'VM.Config.CDROM',
  'VM.Config.CPU',
  'VM.Config.Cloudinit',
  'VM.Config.Disk',
  'VM.Config.Memory',
  'VM.Config.Network',
  'VM.Config.Options',
  'VM.GuestAgent.Audit',
  'VM.PowerMgmt',
  'VM.Snapshot',
];
const FOR_DISKS = ['Datastore.AllocateSpace', 'Datastore.Audit'];
const FOR_IMAGES = ['Datastore.Allocate', 'Datastore.AllocateTemplate', 'Datastore.Audit'];
/** Version 8 has the first of these in the place of VM.GuestAgent.Audit, and the second includes it. */
const ALSO_READ_THE_AGENT = ['VM.Monitor', 'VM.GuestAgent.Unrestricted'];

/** For each path, the privileges, and whether each also holds below that path. */
const permissions = z.record(z.string(), z.record(z.string(), z.unknown()));
const datacenter = z.object({
  'user-tag-access': z.object({ 'user-allow': z.string().optional() }).optional(),
});

async function privilegesOn(api: Endpoint, path: string): Promise<string[]> {
  const held = Object.entries((await api.get(permissions, '/access/permissions', { path }))[path] ?? {});
  // Nothing is done to these paths themselves.
  const mustPropagate = path === '/vms' || path === '/nodes';
  const names = held.filter(([, propagates]) => !mustPropagate || Number(propagates)).map(([name]) => name);
  return names.some((name) => ALSO_READ_THE_AGENT.includes(name)) ? [...names, 'VM.GuestAgent.Audit'] : names;
}

const lacking = (needed: string[], held: string[]): string[] => needed.filter((name) => !held.includes(name));
const clause = (missing: string[], where: string): string[] =>
  missing.length > 0 ? [`${missing.join(', ')} on ${where}`] : [];

export const tokenLacks = (clauses: string[]): string =>
  `The token lacks ${clauses.join('; ')}. A token with privilege separation needs them for itself and for its user.`;

async function assertHolds(api: Endpoint, name: string, path: string): Promise<void> {
  const missing = clause(lacking([name], await privilegesOn(api, path)), path);
  if (missing.length > 0) throw new Error(tokenLacks(missing));
}

export const assertSeesAllVms = (api: Endpoint): Promise<void> => assertHolds(api, 'VM.Audit', '/vms');

export const assertSeesVolumes = (api: Endpoint, storage: string): Promise<void> =>
  assertHolds(api, 'Datastore.Audit', `/storage/${storage}`);

/** Without these, the token could make a VM that it cannot set up or destroy. */
export async function missingOnVms(
  api: Endpoint,
  { resourcePool }: ProxmoxOptions,
  more: string[] = [],
): Promise<string[]> {
  const paths = resourcePool ? [`/pool/${resourcePool}`, '/vms'] : ['/vms'];
  const held = await Promise.all(paths.map((path) => privilegesOn(api, path)));
  return clause(lacking([...ON_VMS, ...more], held.flat()), paths[0]!);
}

export async function missingForImages(api: Endpoint, storage: string): Promise<string[]> {
  return lacking(FOR_IMAGES, await privilegesOn(api, `/storage/${storage}`));
}

/** One storage with all the privileges is enough. Otherwise this names the one that comes closest. */
async function missingOnStorages(
  api: Endpoint,
  needed: string[],
  names: string[],
  kind: string,
): Promise<string[]> {
  const each = await Promise.all(
    [...new Set(names)].map(async (name) => ({
      where: `/storage/${name}`,
      missing: lacking(needed, await privilegesOn(api, `/storage/${name}`)),
    })),
  );
  const [best = { where: `a storage for ${kind}`, missing: needed }] = each.sort(
    (one, other) => one.missing.length - other.missing.length,
  );
  return clause(best.missing, best.where);
}

/** Proxmox lists a pool only to a token with Pool.Audit. Without that, privileges that name the pool vouch for its name. */
export async function assertPoolExists(api: Endpoint, name: string, listed: Resource[]): Promise<void> {
  if (listed.some(({ type, pool }) => type === 'pool' && pool === name)) return;
  const path = `/pool/${name}`;
  if ((await privilegesOn(api, path)).includes('Pool.Audit')) {
    throw new Error(`The resourcePool ${name} does not exist.`);
  }
  if (path in (await api.get(permissions, '/access/permissions'))) return;
  throw new Error(tokenLacks([`Pool.Audit on ${path}, to check that the resourcePool exists`]));
}

/** Returns a clause for each place where the token lacks something. */
export async function missingPrivileges(api: Endpoint, settings: ProxmoxOptions): Promise<string[]> {
  const [all, listed] = await Promise.all([
    api.get(permissions, '/access/permissions'),
    api.get(resources, '/cluster/resources'),
  ]);
  const on = async (path: string, name: string): Promise<string[]> =>
    clause(lacking([name], await privilegesOn(api, path)), path);
  const somewhere = (below: RegExp, name: string, where: string): string[] =>
    Object.entries(all).some(([path, held]) => below.test(path) && name in held) ? [] : clause([name], where);
  const storagesFor = (kind: 'iso' | 'images'): string[] =>
    listed.filter((each) => holds(each, kind)).map(({ storage }) => storage);
  const tagAccess = await api.get(datacenter, '/cluster/options').then(
    (options) => options['user-tag-access']?.['user-allow'] ?? 'free',
    // The privilege for this call is checked beside it.
    () => 'free',
  );
  const isCluster = listed.filter(({ type }) => type === 'node').length > 1;
  const { isoStorage } = settings;
  const clauses = await Promise.all([
    on('/', 'Sys.Audit'),
    on('/nodes', 'Sys.Audit'),
    on('/vms', 'VM.Audit'),
    missingOnVms(api, settings, isCluster ? ['VM.Migrate'] : []),
    missingOnStorages(api, FOR_DISKS, storagesFor('images'), 'disks'),
    missingOnStorages(api, FOR_IMAGES, isoStorage ? [isoStorage] : storagesFor('iso'), 'ISO images'),
  ]);
  const forTags = tagAccess === 'free' ? [] : await on('/', 'Sys.Modify');
  return [
    ...clauses.flat(),
    ...somewhere(/^\/vms/, 'VM.Clone', 'a template'),
    ...somewhere(/^\/sdn/, 'SDN.Use', 'a bridge, below /sdn/zones'),
    ...forTags.map((each) => `${each}, to set tags while the datacenter's user tag access is not free`),
  ];
}
