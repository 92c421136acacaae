import { type Behaviour, Compute, googleError } from '../../stand-ins/gce/compute';
import { FaultProxy, json } from '../../support/fault-proxy';
import type { Json } from '../../support/kubernetes';
import type { Rig } from './rig';

const ZONE = 'https://www.googleapis.com/compute/v1/projects/tenure-test/zones/europe-west1-b';

export async function gceRig() {
  const compute = new Compute();
  const proxy = await FaultProxy.start((request) => compute.handle(request));
  const identity = await FaultProxy.start(async (request) =>
    request.method === 'GET' ? { status: 200, body: 'jwt' } : compute.handle(request),
  );
  const vm = (name: string) => compute.instances.find((each) => each.name === name);
  const behave = (name: string, behaviour: Behaviour) => compute.behaviours.set(name, behaviour).get(name)!;
  // Workload identity federation, because its token service has an address that can be set.
  const credentials = {
    type: 'external_account',
    audience: '//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/test/providers/test',
    subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
    token_url: `${identity.url}/token`,
    credential_source: { url: `${identity.url}/subject` },
  };

  const rig: Rig = {
    proxy,
    settings: {
      type: 'gce',
      project: 'tenure-test',
      endpoint: proxy.url,
      credentials: { secret: 'google' },
      readLag: '12s',
    },
    elsewhere: async () => ({ project: 'another-project' }),
    secrets: { google: JSON.stringify(credentials) },
    fields: { zone: 'europe-west1-b', machineType: 'e2-small', imageFamily: 'debian-cloud/debian-13' },
    missing: [
      [{ imageFamily: 'debian-cloud/debian-2' }, 'debian-2'],
      [{ subnetwork: 'lost' }, 'subnetworks/lost'],
    ],
    throttled: googleError(403, 'rateLimitExceeded', 'Rate Limit Exceeded'),
    refused: googleError(403, 'forbidden', "Required 'compute.instances.list' permission"),
    emptyList: ({ url }) =>
      url.includes('/aggregated/') ? json(200, { kind: 'compute#instanceAggregatedList' }) : undefined,
    isCreate: ({ method, url, body }, name) =>
      method === 'POST' && /\/instances\?/.test(url) && JSON.parse(body).name === name,

    traces: async (name) =>
      [...compute.instances, ...compute.disks]
        .filter((each) => each.name.startsWith(name))
        .map(({ id }) => id),
    boots: async (name) => compute.boots.filter((each) => each === name).length,
    async received(name) {
      const metadata = Object.fromEntries(
        vm(name).metadata.items.map(({ key, value }: Json) => [key, value]),
      );
      return { userData: metadata['user-data'], labels: JSON.parse(metadata['tenure-labels']) };
    },
    providerId: async (name) => `gce://tenure-test/europe-west1-b/${name}`,

    neverUp: (name) => behave(name, { staysIn: 'STAGING' }) && {},
    makeForeign: async (name) =>
      compute.instances.push({ id: '1', name, zone: ZONE, status: 'RUNNING', disks: [] }),
    stop: async (name) => (vm(name).status = 'TERMINATED'),
    remove: async (name) => compute.remove(vm(name)),
    async attachVolume(name) {
      const disk = compute.addDisk(ZONE, 'pvc-1');
      vm(name).disks.push({
        type: 'PERSISTENT',
        deviceName: 'pvc-1',
        source: disk.selfLink,
        autoDelete: true,
      });
      return async () => compute.disks.includes(disk);
    },
    shutDownAfter: async (name, shutdown) => behave(name, { shutdown }),
    async failDeletes(name) {
      const behaviour = behave(name, { deletesFail: true });
      return { tried: () => behaviour.deletes ?? 0, end: () => compute.behaviours.delete(name) };
    },
    printToConsole: async (name, text) =>
      compute.consoles.set(vm(name).id, (compute.consoles.get(vm(name).id) ?? '') + text),
    hide(name) {
      const behaviour = behave(name, { hidden: true });
      return { denied: () => behaviour.denials ?? 0, end: () => compute.behaviours.delete(name) };
    },
    failAfterDisk: (name) =>
      behave(name, { failures: Array(100).fill({ status: 403, code: 'QUOTA_EXCEEDED' }) }),
    close: async () => [proxy.close(), identity.close()],
  };
  return { ...rig, vm, behave, compute };
}
