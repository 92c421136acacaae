import type { Secrets } from '../../io/secrets';
import { joinCa } from '../../kubernetes/join/address';
import { parseKubeconfig } from '../../kubernetes/kubeconfig';
import { parseAddon } from '../../kubernetes/managed/addons';
import { serverPoolsOf } from '../../model/cluster/managed/inventory';
import { dueForRenewal } from '../../model/cluster/managed/plan';
import { isManaged } from '../../model/cluster/managed/state';
import { type ClusterSpec, renamedSecretConflict, secretsOf } from '../../model/cluster/schema';
import type { Metadata } from '../../model/manifests/metadata';
import type { Effects } from '../../model/manifests/preview';
import { type FieldError, TenureError } from '../../model/problem';
import type { ClusterRecord } from '../../model/stored/owners';
import { closedUntil } from '../../model/windows';
import type { Grant } from '../access';
import type { Backend } from '../backend';
import { refuseIf } from '../http/problems';
import { faultAt, opensSecrets } from '../machines/admission';
import { assertEndpointIsFree } from './virtual-ips';
import { effectsOfWindows, movesWindows } from './windows';

export async function admitCluster(
  backend: Backend,
  { metadata, spec }: { metadata: Metadata; spec: ClusterSpec },
  existing: ClusterRecord | undefined,
  grant: Grant,
): Promise<ClusterRecord> {
  const errors = opensSecrets(grant) ? await secretErrors(spec, backend.secrets) : [];
  if (errors.length > 0) throw TenureError.invalid(errors);
  const record: ClusterRecord = {
    metadata,
    spec,
    status: { phase: 'Running', state: 'Unknown', message: 'Not checked yet.', waitingFor: '', machines: 0 },
  };
  if (isManaged(spec)) {
    await backend.useAtOnce(({ keys }) => keys.sealing());
    record.managed = { controlPlaneVersion: spec.version!, workerVersion: spec.version! };
    record.status.message = 'Not founded yet.';
  }
  if (existing) await assertSecretsStay(backend, existing, spec);
  else await assertEndpointIsFree(backend, record, grant);
  return record;
}

async function secretErrors(spec: ClusterSpec, secrets: Secrets): Promise<FieldError[]> {
  const checks = secretsOf(spec).map(([field, reference]) =>
    faultAt(field, async () => {
      const text = await secrets.text(reference);
      if (field === 'spec.kubeconfig') {
        await joinCa(spec, parseKubeconfig(text, reference, secrets.kubeconfigPlugins), secrets);
      } else if (field.startsWith('spec.addons')) parseAddon(text, reference.secret);
      else if (field === 'spec.serverToken') {
        return /^\S+$/.test(text.trim()) ? undefined : `the secret ${reference.secret} must hold one token`;
      } else if (!text.includes('-----BEGIN ')) return `the secret ${reference.secret} must be in PEM form`;
      return undefined;
    }),
  );
  return (await Promise.all(checks)).flat();
}

/** Refuses a change of a Cluster that would take a secret from the teardown of its machines. */
async function assertSecretsStay(
  backend: Backend,
  existing: ClusterRecord,
  spec: ClusterSpec,
): Promise<void> {
  const machines = await backend.use(({ fleet }) => fleet.machines({ cluster: existing.metadata.name }));
  const copies = machines.map(({ footprint }) => footprint.cluster?.spec ?? existing.spec);
  refuseIf(renamedSecretConflict(existing.spec, spec, copies));
}

/** Counts the machines that a cluster's pools replace or upgrade because of a change to it. */
export async function effectsOfCluster(
  backend: Backend,
  before: ClusterRecord | undefined,
  after: ClusterRecord,
): Promise<Partial<Effects>> {
  if (!before) return {};
  // A takeover replaces nothing.
  const upgraded = before.managed && (await effectsOfUpgrade(backend, before, after));
  return upgraded ?? effectsOfWindows(backend, before, after);
}

/** An upgrade comes with a new version, a shorter `renewAfter`, or other windows than those that it is waiting for. */
async function effectsOfUpgrade(
  backend: Backend,
  before: ClusterRecord,
  after: ClusterRecord,
): Promise<Partial<Effects> | undefined> {
  const all = await backend.use(({ fleet }) => fleet.machines());
  const { version, renewAfter } = after.spec;
  const machines = all.filter(
    ({ spec, owner, deletion }) => spec.cluster === after.metadata.name && owner && !deletion,
  );
  const due =
    renewAfter === before.spec.renewAfter
      ? []
      : dueForRenewal({ cluster: after, pools: [], machines }, backend.clock.now());
  // A renewal restarts the whole pool.
  const renewed = new Set(due.map(({ owner }) => owner!.uid));
  const upgrades = version !== before.spec.version || (before.status.window && movesWindows(before, after));
  const changed = machines.filter(
    ({ status, owner }) => renewed.has(owner!.uid) || (upgrades && status.version !== version),
  );
  if (changed.length === 0) return undefined;
  // The control plane goes first.
  const pools = await backend.use((store) => store.pools.list());
  const own = pools.filter(({ spec }) => spec.template.cluster === after.metadata.name);
  const [first] = serverPoolsOf({ cluster: after, pools: own, machines });
  const wait = closedUntil([after.spec.windows, first?.spec.windows], backend.clock.now());
  const inPlace = new Set(own.filter(({ spec }) => spec.inPlace).map(({ metadata }) => metadata.uid));
  const edit = changed.filter(({ owner }) => inPlace.has(owner!.uid)).length;
  return { create: changed.length - edit, edit, destroy: changed.length - edit, waitsUntil: wait?.opensAt };
}
