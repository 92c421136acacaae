import { join } from 'node:path';
import { CLAIM, Controllers, PATHS } from '../../stand-ins/kubevirt/controllers';
import { RESOURCE_TYPES } from '../../stand-ins/kubevirt/resource-types';
import { FaultProxy, forwardTo, json } from '../../support/fault-proxy';
import { ROOT } from '../../support/installation';
import { type Json, Kubernetes } from '../../support/kubernetes';
import { eventually, until } from '../../support/waiting';
import { counted, type Rig } from './rig';

const PODS = '/api/v1/namespaces/vms/pods';

const status = (code: number, reason: string, message: string) =>
  json(code, { kind: 'Status', code, reason, message });

/** A real API server and garbage collector. Tenure has the rights of `deploy/kubevirt-access.yaml`, and no more. */
export async function kubevirtRig(type: 'harvester' | 'kubevirt') {
  const cluster = await Kubernetes.start();
  for (const each of RESOURCE_TYPES) {
    await cluster.create('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', each);
  }
  const tokenIn = async (namespace: string) => {
    await cluster.create('/api/v1/namespaces', { metadata: { name: namespace } });
    await cluster.kubectl(`apply -n ${namespace} -f ${join(ROOT, 'deploy/kubevirt-access.yaml')}`);
    return atob(
      await until(
        async () =>
          (await cluster.find(`/api/v1/namespaces/${namespace}/secrets/tenure-vms-token`)).data?.token,
      ),
    );
  };
  const [token, otherToken] = [await tokenIn('vms'), await tokenIn('other')];
  const add = (apiVersion: string, kind: string, plural: string, name: string, rest = {}) =>
    eventually(() =>
      cluster.create(`/apis/${apiVersion}/namespaces/vms/${plural}`, {
        apiVersion,
        kind,
        metadata: { name },
        ...rest,
      }),
    );
  await add('harvesterhci.io/v1beta1', 'VirtualMachineImage', 'virtualmachineimages', 'image-x7k2p', {
    spec: { displayName: 'ubuntu' },
    status: { storageClassName: 'longhorn-image-x7k2p' },
  });
  await add('cdi.kubevirt.io/v1beta1', 'DataSource', 'datasources', 'ubuntu');
  for (const name of ['vlan-7', 'no-dhcp']) {
    await add('k8s.cni.cncf.io/v1', 'NetworkAttachmentDefinition', 'network-attachment-definitions', name);
  }
  cluster.control('garbagecollector,pvc-protection');

  const controllers = new Controllers(cluster);
  const proxy = await FaultProxy.start(
    forwardTo(cluster.server, cluster.ca.cert),
    cluster.ca.issue('/CN=proxy'),
  );
  // virt-api serves these subresources. The real API server says whether the caller may use them.
  proxy.always(
    ({ url }) => url.startsWith('/apis/subresources.kubevirt.io/'),
    async (pass, { url }) => {
      const answer = (await pass())!;
      if (answer.status !== 404) return answer;
      const [resource, name, action] = url.split('/').slice(-3);
      // A soft reboot happens inside the guest's pod. A restart replaces the guest, whose next pod has another address.
      if (resource === 'virtualmachineinstances' && action === 'softreboot') {
        controllers.softReboots.push(name!);
      } else if (resource === 'virtualmachines' && action === 'restart') {
        await cluster.admin.call('DELETE', `${PATHS.guests}/${name}`);
      } else if (resource === 'virtualmachines' && action === 'start') {
        if (!(await controllers.start(name!))) return status(409, 'Conflict', 'VM is already running');
      } else return answer;
      return { status: 202, body: '' };
    },
  );
  const vm = (name: string) => cluster.find(`${PATHS.vms}/${name}`);
  const cloudInit = async ({ spec }: Json) => {
    const { data } = await cluster.find(
      `${PATHS.secrets}/${spec.template.spec.volumes.at(-1).cloudInitNoCloud.secretRef.name}`,
    );
    return Object.fromEntries(
      Object.entries<string>(data).map(([key, value]) => [key, String(Buffer.from(value, 'base64'))]),
    );
  };

  const rig: Rig = {
    proxy,
    settings: { type, kubeconfig: { secret: 'vms' }, namespace: 'vms' },
    elsewhere: async () => ({ kubeconfig: { secret: 'other' }, namespace: 'other' }),
    secrets: {
      vms: cluster.kubeconfig(token, proxy.url),
      other: cluster.kubeconfig(otherToken, proxy.url),
      kubeconfig: cluster.kubeconfig(),
    },
    fields: { image: 'ubuntu' },
    missing: [
      [{ image: 'windows' }, 'windows in the namespace vms'],
      [{ networks: ['vms/vlan-8'] }, 'no network vlan-8'],
    ],
    throttled: status(429, 'TooManyRequests', 'Too many requests, please try again later.'),
    refused: status(401, 'Unauthorized', 'Unauthorized'),
    emptyList: ({ url }) =>
      url.includes('labelSelector') ? json(200, { items: [], metadata: {} }) : undefined,
    isCreate: ({ method, url, body }, name) =>
      method === 'POST' && url.startsWith(PATHS.vms) && JSON.parse(body).metadata.name === name,

    async traces(name) {
      const lists = await Promise.all(Object.values(PATHS).map((path) => cluster.admin.list<Json>(path)));
      return lists
        .flatMap(({ items }) => items.map(({ metadata }) => metadata.name))
        .filter((each) => each.startsWith(name));
    },
    boots: async (name) => controllers.boots.filter((each) => each === name).length,
    received: async (name) => ({
      userData: (await cloudInit(await vm(name))).userdata!,
      labels: JSON.parse((await vm(name)).metadata.annotations['tenure/labels']),
    }),
    providerId: async (name) =>
      type === 'harvester' ? `harvester://${(await vm(name)).metadata.uid}` : `kubevirt://${name}`,

    neverUp: () => ({ networks: ['no-dhcp'] }),
    makeForeign: (name) =>
      add('kubevirt.io/v1', 'VirtualMachine', 'virtualmachines', name, {
        spec: { runStrategy: 'Halted', template: {} },
      }),
    stop: (name) => cluster.patch(`${PATHS.vms}/${name}`, { spec: { runStrategy: 'Halted' } }),
    remove: (name) => cluster.admin.call('DELETE', `${PATHS.vms}/${name}`),
    async attachVolume(name) {
      await cluster.create(PATHS.claims, { metadata: { name: 'pvc-1' }, spec: CLAIM });
      const volumes = [
        { name: 'pvc-1', persistentVolumeClaim: { claimName: 'pvc-1', hotpluggable: true } },
        ...(await vm(name)).spec.template.spec.volumes,
      ];
      await cluster.patch(`${PATHS.vms}/${name}`, { spec: { template: { spec: { volumes } } } });
      return async () =>
        (await cluster.find(`${PATHS.claims}/pvc-1`))?.metadata.deletionTimestamp === undefined &&
        Boolean(await cluster.find(`${PATHS.claims}/pvc-1`));
    },
    async shutDownAfter(name, gate) {
      controllers.lingering.add(name);
      void gate.then(() => controllers.lingering.delete(name));
    },
    failDeletes: async (name) =>
      counted(
        proxy,
        ({ method, url }) => method === 'DELETE' && url === `${PATHS.vms}/${name}`,
        () => json(200, {}),
      ),
    // There is no kubelet to serve the log, so the proxy does once the API server has let the request through.
    async printToConsole(name, text) {
      const pod = `virt-launcher-${name}`;
      const labels = { ...(await vm(name)).spec.template.metadata.labels, 'kubevirt.io': 'virt-launcher' };
      const console = { name: 'guest-console-log', image: 'launcher', restartPolicy: 'Always' };
      await cluster.create(PODS, {
        metadata: { name: pod, labels },
        spec: { containers: [{ name: 'compute', image: 'launcher' }], initContainers: [console] },
      });
      await cluster.patch(`${PODS}/${pod}/status`, { status: { phase: 'Running' } });
      proxy.always(
        ({ url }) => url.startsWith(`${PODS}/${pod}/log?`),
        async (pass) =>
          ((reply) => (reply!.status < 300 ? { status: 200, body: text } : reply))(await pass()),
      );
    },
    failAfterDisk: (name) => controllers.badDisks.push(name),
    async close() {
      proxy.close();
      await controllers.stop();
      await cluster.stop();
    },
  };
  return { ...rig, cluster, controllers, vm, cloudInit };
}
