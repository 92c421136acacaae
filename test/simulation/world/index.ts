// Everything around Tenure, as it really is. Tenure learns of it only through the platforms' and the clusters' APIs.
import type { MachineRecord } from '../../../model/stored/machine';
import type { PoolRecord } from '../../../model/stored/owners';
import type { Proof } from '../../../providers/interface';
import { parseConfig } from '../../../workers/config';
import { Deployment } from '../deployment';
import { kernel, NO_FRAME } from '../kernel';
import { Emitter } from '../kernel/emitter';
import type { Random } from '../kernel/random';
import { filesInMemory, MEMORY } from '../substitutes/files';
import type { Agent, Host, Tags } from './host';
import type { Cluster } from './kubernetes/cluster';
import { ControlPlanes } from './kubernetes/control-plane';
import type { ControlPlane } from './kubernetes/control-plane/control-plane';
import type { Member } from './kubernetes/control-plane/etcd';
import type { Server } from './kubernetes/control-plane/server';
import type { Join } from './kubernetes/join';
import type { Kubelet } from './kubernetes/kubelet';
import type { Loss, RunningPod } from './kubernetes/pod';
import { People } from './people';
import type { Platform } from './platforms/platform';
import type { CloudEvent, Receiver } from './receiver';
import { Records } from './records';
import { Story } from './story';
import { Supervisor } from './supervisor';

/** The name of the snapshot store that the configuration has besides `snapshotsDir`. */
export const OTHER_STORE = 'elsewhere';

export interface WorldEvents {
  hostBooted: [host: Host, by: Agent];
  /** It is about to go off, and still runs all that it did. */
  hostStopping: [host: Host, by: Agent];
  hostStopped: [host: Host, by: Agent];
  hostCondemned: [host: Host, by: Agent, proof?: Proof];
  hostDestroyed: [host: Host, by: Agent];
  /** It still has its tags. */
  hostCleaned: [host: Host, by: Agent];
  hostReachChanged: [host: Host];
  hostRetagged: [host: Host, by: Agent, before?: Tags];
  userDataStarted: [host: Host];
  platformCalled: [platform: Platform, operation: string, uid: string];
  clusterAdded: [cluster: Cluster];
  /** A control-plane host's script has begun. The listener plays the rest of it. */
  serverJoining: [join: Join];
  /** Its control plane is gone for good. */
  clusterLost: [cluster: Cluster];
  controlPlaneAdded: [plane: ControlPlane];
  clusterFounded: [plane: ControlPlane, founder: Host];
  /** The server is about to start from a snapshot, at this revision. */
  clusterRestoring: [plane: ControlPlane, first: Server, revision: number];
  /** etcd is about to remove it, unless there is a refusal. */
  memberRemoving: [plane: ControlPlane, member: Member, by: Agent, refusal?: string];
  certificatesExpired: [server: Server];
  /** The script of an upgrade in place has begun. That of a renewal has no version. */
  hostUpgrading: [host: Host, version?: string];
  hostUpgradeEnded: [host: Host];
  /** The host has its credentials. */
  nodeJoined: [kubelet: Kubelet];
  /** The kubelet has created its Node, for the first time or again. */
  nodeRegistered: [kubelet: Kubelet];
  podStarted: [pod: RunningPod, host: Host];
  /** Its kubelet has ended it, because its object was deleted. */
  podEnded: [pod: RunningPod, host: Host];
  podLost: [pod: RunningPod, host: Host, cause: Loss, by: Agent];
  machineChanged: [record: MachineRecord, before?: MachineRecord];
  /** It has the record as it last was. */
  machineDeleted: [record: MachineRecord];
  poolChanged: [record: PoolRecord, before?: PoolRecord];
  /** The receiver has accepted it, perhaps not for the first time. */
  notified: [event: CloudEvent];
  /** The faults have ended, and Tenure has had the time to come to rest. Nobody has done anything since. */
  settled: [];
  /** Everything has been deleted, in the way that Tenure says. */
  emptied: [];
  /** Somebody has pressed this button in Temporal's UI. */
  temporalAction: [kind: 'cancel' | 'terminate' | 'reset', workflowId: string];
  violation: [violation: Violation];
}

export interface Violation {
  /** The name of the rule that was broken. A shorter list of actions has to break the same one. */
  rule: string;
  message: string;
  /** The names whose story explains it. */
  subjects: string[];
}

export class World extends Emitter<WorldEvents> {
  /** Every host that has not been destroyed. */
  readonly hosts = new Set<Host>();
  /** By the name of their provider. */
  readonly platforms = new Map<string, Platform>();
  /** By the name that Tenure knows each by, or would. */
  readonly clusters = new Map<string, Cluster>();
  readonly kubelets = new Map<Host, Kubelet>();
  readonly controlPlanes = new ControlPlanes(this);
  readonly story = new Story();
  readonly records = new Records(this);
  /** Tenure's configuration, which each part of the world adds to. A process reads it as it starts. */
  readonly config = {
    providers: {} as Record<string, object>,
    tokens: {} as Record<string, object>,
    notifications: {} as Record<string, object>,
    snapshotStores: { [OTHER_STORE]: { type: 'folder', path: OTHER_STORE } },
    encryption: { keys: [{ secret: 'encryption-key' }] },
  };
  readonly tenure = new Deployment('tenure', () => parseConfig(this.config, MEMORY));
  readonly supervisor = new Supervisor(this);
  readonly people = new People();
  /** Only some worlds have one. */
  receiver?: Receiver;
  /** How likely a boot or a delete is to take up to some minutes. */
  slowTransitions = 0.02;
  private readonly faults = new Set<() => unknown>();

  /** `random` draws what this world is like. What happens in it is drawn by the kernel and by each action. */
  constructor(readonly random: Random) {
    super();
    this.writeSecret('encryption-key', random.fork('key').bytes(32).toString('base64'));
    this.records.follow(this.tenure.temporal);
  }

  /** The tag on this installation's instances. */
  get installation() {
    return this.tenure.temporal.namespaceId;
  }

  writeSecret(name: string, content: string) {
    filesInMemory.set(`${MEMORY}/secrets/${name}`, content);
  }

  /** Adds a line to the story. Whatever is worth telling is also something that Tenure may notice. */
  tell(text: string, ...subjects: (string | undefined)[]) {
    this.story.add(text, subjects);
    kernel.changed();
  }

  /** Ends the episode. */
  violate(rule: string, message: string, ...subjects: (string | undefined)[]) {
    this.emit('violation', { rule, message, subjects: subjects.filter((each) => each !== undefined) });
  }

  /** Keeps a fault up for this long, or until all faults end. */
  lasting(ms: number, end: () => unknown) {
    this.faults.add(end);
    kernel.after(ms, () => this.faults.delete(end) && end(), NO_FRAME);
  }

  async endFaults() {
    const ends = [...this.faults];
    this.faults.clear();
    await Promise.all(ends.map((end) => end()));
  }
}
