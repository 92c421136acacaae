// Holds a run to the guarantees, from the provider's and the cluster's own records and the API's answers.
import type { Machine, Phase } from '../../client';
import type { Vm } from '../stand-ins/opennebula/vm';
import type { Json } from '../support/kubernetes';
import { eventually } from '../support/waiting';
import type { Stage } from './stage';

export interface Violation {
  guarantee: number;
  name: string;
  what: string;
}

interface Entry {
  name: string;
  phase?: Phase;
  ranAt?: number;
  deleteAskedAt?: number;
  abandoned?: boolean;
  kept?: boolean;
}

const NEXT: Partial<Record<Phase, Phase[]>> = {
  Failed: ['Failed', 'Deleting', 'Deleted'],
  Deleted: ['Deleted'],
};

export const uidOf = (vm: Vm) => vm.single('TENURE_UID')!;

export class Checker {
  readonly violations: Violation[] = [];
  /** VMs that are not Tenure's. */
  readonly foreign = new Set<Vm>();
  /** VMs that were deleted in the console. */
  readonly removed = new Set<Vm>();
  /** Work that a violation has cut short is no further violation. */
  closed = false;
  private readonly entries = new Map<string, Entry>();
  private readonly vms = new Map<string, Set<Vm>>();

  constructor(private readonly stage: Stage) {
    stage.world.one.listeners.push((vm) => {
      if (!vm.single('TENURE_NAME')) return;
      this.vms.set(uidOf(vm), (this.vms.get(uidOf(vm)) ?? new Set<Vm>()).add(vm));
      if (['HOLD', 'BOOT', 'DONE'].includes(vm.state)) {
        stage.tell(vm.name, `VM ${vm.id} of ${uidOf(vm)} is ${vm.state}`);
      }
      if (vm.state === 'BOOT') this.booting(vm);
      if (vm.state === 'SHUTDOWN') this.shuttingDown(vm);
    });
  }

  fail(guarantee: number, name: string, what: string) {
    if (this.closed) return;
    if (!this.violations.some((each) => each.what === what)) this.violations.push({ guarantee, name, what });
  }

  vmsOf(uid: string) {
    return [...(this.vms.get(uid) ?? [])];
  }

  /** Every machine that is known to have existed. */
  get machines() {
    const tagged = [...this.vms].map(([uid, [vm]]) => [uid, vm!.name] as const);
    return new Map([...tagged, ...[...this.entries].map(([uid, { name }]) => [uid, name] as const)]);
  }

  /** Before the request is sent, because one without an answer may count too. */
  askingToDelete({ metadata: { uid, name } }: Machine, abandon = false) {
    const entry = this.entryOf(uid, name);
    entry.deleteAskedAt ??= Date.now();
    entry.abandoned ||= abandon;
  }

  /** Its VM is to run on. */
  letsGo({ metadata: { uid, name } }: Machine) {
    this.entryOf(uid, name).kept = true;
  }

  /** Its host is off, so its delete may name leftovers. */
  mayLeave({ metadata: { uid, name } }: Machine) {
    this.entryOf(uid, name).abandoned = true;
  }

  /** An answer about a machine. Those about one machine must come in the order in which they were asked for. */
  async saw({ metadata: { uid, name }, spec, status }: Machine) {
    const entry = this.entryOf(uid, name);
    const { phase, failure, leftovers } = status;
    if (phase === entry.phase) return;
    this.stage.tell(name, `${uid} is ${phase}${failure ? `: ${failure.reason}: ${failure.message}` : ''}`);
    if (entry.phase && NEXT[entry.phase]?.includes(phase) === false) {
      this.fail(5, name, `${uid} went from ${entry.phase} to ${phase}`);
    }
    entry.phase = phase;

    if (phase === 'Running') entry.ranAt = Date.now();
    if (phase === 'Failed' && !failure?.message) this.fail(5, name, `${uid} is Failed without a reason`);
    if (failure?.reason === 'InstanceGone' && !this.vmsOf(uid).some((vm) => this.removed.has(vm))) {
      this.fail(7, name, `${uid} failed as InstanceGone, and nobody had removed its VM`);
    }
    if (phase !== 'Deleted') return;
    if (leftovers.length > 0) {
      return void (entry.abandoned || this.fail(4, name, `${uid} left ${leftovers} without being abandoned`));
    }
    // A VM that arrives late and never boots is the watcher's to remove, by the end.
    const left = entry.kept ? [] : this.vmsOf(uid).filter((vm) => vm.boots > 0 && vm.state !== 'DONE');
    if (left.length > 0) this.fail(4, name, `${uid} is Deleted, and VM ${left[0]!.id} is ${left[0]!.state}`);
    if (spec.cluster && (await this.hasNode(name, uid))) {
      this.fail(4, name, `${uid} is Deleted, and has a Node`);
    }
  }

  async hasNode(name: string, uid: string) {
    // On cores that are full, even the cluster can miss a call's timeout.
    const node = await eventually(() => this.stage.world.cluster.node(name));
    return node?.metadata.labels?.['tenure/uid'] === uid;
  }

  /** In calm, over some rounds of the watcher. */
  failedWereFree(failed: Machine[], since: number) {
    for (const {
      metadata: { name, uid },
    } of failed) {
      const ids = this.vmsOf(uid)
        .filter(({ boots }) => boots > 0)
        .map(({ id }) => id);
      const call = this.stage.world.one
        .callsAbout(name)
        .find(({ at, args }) => at > since && ids.includes(args.at(-1) as number));
      if (call) this.fail(5, name, `${uid} is Failed, and causes calls of ${call.method}`);
    }
  }

  /** What still exists, when everything has been deleted. */
  async remains() {
    const { one, cluster } = this.stage.world;
    const labelled = async (path: string) =>
      (await cluster.admin.list<Json>(path, { query: { labelSelector: 'tenure/uid' } })).items.map(
        ({ metadata }) => ({
          // By its UID if it never had a VM, which still leads to its sagas' histories.
          name: this.machines.get(metadata.labels['tenure/uid']) ?? metadata.labels['tenure/uid'],
          what: `${path}/${metadata.name}`,
        }),
      );
    const ours = new Map(
      [...this.vms.values()]
        .flatMap((vms) => [...vms])
        .filter(uidOf)
        .map((vm) => [vm.id, vm]),
    );
    return [
      ...[...ours.values()]
        .filter(({ state }) => state !== 'DONE')
        .map(({ name, id }) => ({ name, what: `VM ${id}` })),
      ...[...one.disks]
        .filter((disk) => ours.has(Number(disk.split('/')[1])))
        .map((disk) => ({ name: disk.split('/')[0]!, what: `the disk ${disk}` })),
      ...(await labelled('/api/v1/nodes')),
      ...(await labelled('/api/v1/namespaces/kube-system/secrets')),
    ];
  }

  foreignersSurvived() {
    for (const { name, id, state } of this.foreign) {
      if (state !== 'RUNNING') this.fail(7, name, `someone else's VM ${id} is ${state}`);
    }
  }

  private booting(vm: Vm) {
    const uid = uidOf(vm);
    if (this.vmsOf(uid).reduce((sum, { boots }) => sum + boots, 0) > 1) {
      this.fail(1, vm.name, `a second VM has booted for ${uid}`);
    }
    for (const other of this.stage.world.one.named(vm.name)) {
      const overlaps = other.boots > 0 && (other.goneAt ?? Infinity) > vm.createdAt;
      if (
        overlaps &&
        !this.foreign.has(other) &&
        uidOf(other) !== uid &&
        !this.entries.get(uidOf(other))?.abandoned
      ) {
        this.fail(2, vm.name, `VM ${vm.id} was made before VM ${other.id} of the same name was gone`);
      }
    }
  }

  private shuttingDown(vm: Vm) {
    const entry = this.entries.get(uidOf(vm));
    if (entry?.ranAt && !entry.deleteAskedAt && !this.removed.has(vm)) {
      this.fail(7, vm.name, `VM ${vm.id} of a Running machine was terminated unasked`);
    }
  }

  private entryOf(uid: string, name: string) {
    if (!this.entries.has(uid)) this.entries.set(uid, { name });
    return this.entries.get(uid)!;
  }
}
