// What the controllers of KubeVirt, CDI and Harvester do with the VMs of one namespace, after their source.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Json, Kubernetes } from '../../support/kubernetes';

export const PATHS = {
  vms: '/apis/kubevirt.io/v1/namespaces/vms/virtualmachines',
  guests: '/apis/kubevirt.io/v1/namespaces/vms/virtualmachineinstances',
  dataVolumes: '/apis/cdi.kubevirt.io/v1beta1/namespaces/vms/datavolumes',
  claims: '/api/v1/namespaces/vms/persistentvolumeclaims',
  secrets: '/api/v1/namespaces/vms/secrets',
};
export const CLAIM = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
const FINALIZER = 'kubevirt.io/virtualMachineControllerFinalize';

const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: Json) => [
  { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true },
];

export class Controllers {
  readonly boots: string[] = [];
  readonly softReboots: string[] = [];
  /** Names of VMs whose guests do not finish shutting down. */
  readonly lingering = new Set<string>();
  /** The beginnings of names whose disks cannot be filled. */
  readonly badDisks: string[] = [];
  /** Names of VMs whose guests have shut themselves down. RerunOnFailure boots them again only for a start. */
  readonly awaitingStart = new Set<string>();
  onBoot?: (vm: Json, address: string) => unknown;
  private running = true;
  private readonly done = this.run();

  constructor(private readonly cluster: Kubernetes) {}

  stop() {
    this.running = false;
    return this.done;
  }

  /** The guest shuts itself down. Only newer versions of KubeVirt then delete it. */
  async shutDown(name: string, { keepsGuest }: { keepsGuest: boolean }) {
    this.awaitingStart.add(name);
    await this.cluster.patch(`${PATHS.guests}/${name}`, { status: { phase: 'Succeeded' } });
    if (!keepsGuest) await this.cluster.admin.call('DELETE', `${PATHS.guests}/${name}`);
  }

  /** Serves the subresource `start`, which replaces a guest that has ended. Returns false for one that runs. */
  async start(name: string) {
    const guest = await this.cluster.find(`${PATHS.guests}/${name}`);
    if (guest?.status.phase === 'Running') return false;
    if (guest) await this.cluster.admin.delete(guest, `${PATHS.guests}/${name}`);
    this.awaitingStart.delete(name);
    return true;
  }

  private async run() {
    for (await sleep(0); this.running; await sleep(250)) {
      const list = async (path: string) => (await this.cluster.admin.list<Json>(path)).items;
      const [vms, guests] = await Promise.all([list(PATHS.vms), list(PATHS.guests)]);
      await Promise.allSettled(
        vms.map((vm) =>
          this.reconcile(
            vm,
            guests.find(({ metadata }) => metadata.name === vm.metadata.name),
          ),
        ),
      );
    }
  }

  private async reconcile(vm: Json, guest: Json) {
    const { cluster } = this;
    const { name, deletionTimestamp, finalizers = [], annotations = {}, resourceVersion } = vm.metadata;
    const path = `${PATHS.vms}/${name}`;
    const show = (printableStatus: string) =>
      vm.status?.printableStatus === printableStatus || cluster.patch(path, { status: { printableStatus } });

    if (guest?.metadata.deletionTimestamp) {
      return (
        this.lingering.has(name) ||
        cluster.patch(`${PATHS.guests}/${name}`, { metadata: { finalizers: null } })
      );
    }
    if (guest && (deletionTimestamp || vm.spec.runStrategy === 'Halted')) {
      return cluster.admin.delete(guest, `${PATHS.guests}/${name}`);
    }
    if (deletionTimestamp) {
      if (!finalizers.includes(FINALIZER)) return;
      for (const claim of annotations['harvesterhci.io/removedPersistentVolumeClaims']?.split(',') ?? []) {
        await cluster.admin.call('DELETE', `${PATHS.claims}/${claim}`).catch(() => {});
      }
      return cluster.patch(path, {
        metadata: { resourceVersion, finalizers: finalizers.filter((each: string) => each !== FINALIZER) },
      });
    }
    if (!finalizers.includes(FINALIZER)) {
      // The finalizer first, so that no disk is made for a VM that has gone.
      await cluster.patch(path, { metadata: { resourceVersion, finalizers: [...finalizers, FINALIZER] } });
      return this.makeDisks(vm);
    }
    if (this.badDisks.some((start) => name.startsWith(start))) return show('DataVolumeError');
    if (vm.spec.runStrategy !== 'Halted' && vm.spec.template.spec.domain?.cpu?.cores > 128) {
      const message = '0/3 nodes are available: 3 Insufficient cpu.';
      const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];
      return (
        vm.status?.conditions ??
        cluster.patch(path, { status: { printableStatus: 'ErrorUnschedulable', conditions } })
      );
    }
    if (vm.spec.runStrategy === 'Halted' || this.awaitingStart.has(name)) return show('Stopped');
    return guest ? show('Running') : this.boot(vm);
  }

  private async makeDisks(vm: Json) {
    for (const claim of JSON.parse(
      vm.metadata.annotations?.['harvesterhci.io/volumeClaimTemplates'] ?? '[]',
    )) {
      await this.cluster.create(PATHS.claims, claim);
    }
    for (const { metadata, spec } of vm.spec.dataVolumeTemplates ?? []) {
      const body = {
        apiVersion: 'cdi.kubevirt.io/v1beta1',
        kind: 'DataVolume',
        metadata: { ...metadata, ownerReferences: ownedBy(vm) },
        spec,
      };
      const volume = await this.cluster.create(PATHS.dataVolumes, body);
      await this.cluster.create(PATHS.claims, {
        metadata: { ...metadata, ownerReferences: ownedBy(volume) },
        spec: CLAIM,
      });
    }
  }

  private async boot(vm: Json) {
    const { metadata, spec } = vm.spec.template;
    const address = `10.52.0.${this.boots.length + 2}`;
    const interfaces = spec.networks.map(({ name, multus }: Json) => ({
      name,
      ipAddress: multus?.networkName.endsWith('no-dhcp') ? 'fe80::1' : address,
    }));
    await this.cluster.create(PATHS.guests, {
      apiVersion: 'kubevirt.io/v1',
      kind: 'VirtualMachineInstance',
      metadata: {
        ...metadata,
        name: vm.metadata.name,
        ownerReferences: ownedBy(vm),
        finalizers: [FINALIZER],
      },
      spec,
      status: {
        phase: 'Running',
        interfaces: [...interfaces, { interfaceName: 'docker0', ipAddress: '172.17.0.1' }],
      },
    });
    this.boots.push(vm.metadata.name);
    if (interfaces[0].ipAddress === address) await this.onBoot?.(vm, address);
  }
}
