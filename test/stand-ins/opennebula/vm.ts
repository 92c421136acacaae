// A VM's states and refusals, after DispatchManager and LifeCycleManager in OpenNebula's source.
import { type Template, templateXml } from './wire';

/** `[STATE, LCM_STATE]` */
export const STATES = {
  PENDING: [1, 0],
  HOLD: [2, 0],
  DONE: [6, 0],
  POWEROFF: [8, 0],
  CLONING: [10, 0],
  PROLOG: [3, 1],
  BOOT: [3, 2],
  RUNNING: [3, 3],
  EPILOG: [3, 11],
  SHUTDOWN: [3, 12],
  UNKNOWN: [3, 16],
  HOTPLUG: [3, 17],
  CLEANUP_DELETE: [3, 23],
  BOOT_FAILURE: [3, 36],
  EPILOG_FAILURE: [3, 40],
} as const;
export type State = keyof typeof STATES;

const HOST_MEMORY_MIB = 2 ** 19;

export class Refusal extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

export interface Behaviour {
  /** How long the VM stays in a state: milliseconds, or until a promise resolves. */
  stays?: Partial<Record<State, number | Promise<void>>>;
  bootFails?: boolean;
  /** How many times the transfer driver fails to remove the disks. */
  epilogFailures?: number;
  /** How many times the hypervisor fails to stop it, after which it is RUNNING again. */
  shutdownFailures?: number;
}

export class Vm {
  state: State = 'HOLD';
  boots = 0;
  reboots = 0;
  readonly createdAt = Date.now();
  goneAt?: number;
  hiddenUntil = 0;
  /** As by `onevm lock`. */
  locked = false;
  /** What the guest agent reports. */
  guestAddresses?: string;
  private moves = 0;

  constructor(
    readonly id: number,
    readonly name: string,
    public owner: string,
    readonly template: Template,
    public userTemplate: Template,
    readonly behaviour: Behaviour,
    private readonly onMove: (vm: Vm) => void,
  ) {}

  vectors(name: string) {
    return [...this.template, ...this.userTemplate]
      .filter(([key]) => key === name)
      .map(([, value]) => value as Record<string, string>);
  }

  single(name: string) {
    return this.vectors(name)[0] as unknown as string | undefined;
  }

  /** The address that its guest configures: the one in its context, or else the one that its NIC has leased. */
  get address() {
    const context = this.vectors('CONTEXT')[0];
    return context?.NETWORK === 'NO' ? (context.ETH0_IP ?? context.ETH0_IP6) : this.vectors('NIC')[0]?.IP;
  }

  get userData() {
    return Buffer.from(this.vectors('CONTEXT')[0]?.USER_DATA ?? '', 'base64').toString();
  }

  enter(state: State) {
    this.state = state;
    if (state === 'BOOT') this.boots++;
    if (state === 'DONE') this.goneAt = Date.now();
    if (state === 'BOOT_FAILURE') {
      this.userTemplate.push(['ERROR', 'Fri Dec 25 09:00:00 2026: DEPLOY: Could not create domain']);
    }
    // No host meets such a VM's need, so the scheduler leaves it pending.
    const isTooLarge = state === 'PENDING' && Number(this.single('MEMORY')) > HOST_MEMORY_MIB;
    if (isTooLarge) this.passOver('Cannot dispatch VM: No host with enough capacity to deploy the VM');
    this.onMove(this);

    const move = ++this.moves;
    const next = !isTooLarge && this.after(state);
    const stay = this.behaviour.stays?.[state] ?? 5;
    const leave = () => next && move === this.moves && this.enter(next);
    if (typeof stay === 'number') setTimeout(leave, stay).unref();
    else void stay.then(leave);
  }

  /** The scheduler says why it has left the VM pending. Each message replaces the one before it. */
  passOver(message: string) {
    this.userTemplate = [
      ...this.userTemplate.filter(([key]) => key !== 'SCHED_MESSAGE'),
      ['SCHED_MESSAGE', `Fri Dec 25 09:00:00 2026: ${message}`],
    ];
  }

  private after(state: State): State | undefined {
    const { behaviour } = this;
    if (state === 'BOOT') return behaviour.bootFails ? 'BOOT_FAILURE' : 'RUNNING';
    if (state === 'SHUTDOWN') {
      return behaviour.shutdownFailures && behaviour.shutdownFailures-- ? 'RUNNING' : 'EPILOG';
    }
    if (state === 'EPILOG') {
      return behaviour.epilogFailures && behaviour.epilogFailures-- ? 'EPILOG_FAILURE' : 'DONE';
    }
    return (
      { PENDING: 'PROLOG', PROLOG: 'BOOT', HOTPLUG: 'RUNNING', CLEANUP_DELETE: 'DONE' } as Partial<
        Record<State, State>
      >
    )[state];
  }

  act(action: string) {
    const refuse = (why: string) => {
      throw new Refusal(0x800, `Error performing action "${action}": ${why}`);
    };
    const { state } = this;
    if (action === 'release') {
      return state === 'HOLD'
        ? this.enter('PENDING')
        : refuse(`This action is not available for state ${state}`);
    }
    if (action === 'resume') {
      return state === 'POWEROFF'
        ? this.enter('BOOT')
        : refuse(`This action is not available for state ${state}`);
    }
    if (action === 'reboot') {
      if (state !== 'RUNNING') refuse(`Could not reboot VM ${this.id}, wrong state ${state}.`);
      // The guest restarts, and the VM stays RUNNING.
      this.reboots++;
      return this.onMove(this);
    }
    if (!['terminate', 'terminate-hard'].includes(action)) {
      throw new Refusal(0x800, `Action "${action}" is not supported`);
    }

    if (state === 'DONE') return;
    if (['PENDING', 'HOLD', 'CLONING'].includes(state)) return this.enter('DONE');
    if (state === 'POWEROFF') return this.enter('EPILOG');
    if (state.endsWith('_FAILURE')) return this.enter('CLEANUP_DELETE');
    if (['RUNNING', 'UNKNOWN'].includes(state) || (state === 'SHUTDOWN' && action === 'terminate-hard')) {
      return this.enter('SHUTDOWN');
    }
    refuse(`Could not terminate VM ${this.id}, wrong state ${state}.`);
  }

  recover(operation: number) {
    if (operation !== 2 || this.state !== 'EPILOG_FAILURE') {
      throw new Refusal(0x800, `Cannot retry in state ${this.state}`);
    }
    this.enter('EPILOG');
  }

  get monitoringXml() {
    const guest: Template = this.guestAddresses ? [['GUEST_IP_ADDRESSES', this.guestAddresses]] : [];
    return templateXml('MONITORING', [...guest, ['ID', String(this.id)], ['TIMESTAMP', '1798190000']]);
  }

  /** A pool lists the stored document, which has no monitoring. */
  xml(withMonitoring: boolean) {
    const [state, lcmState] = STATES[this.state];
    return (
      `<VM><ID>${this.id}</ID><UID>2</UID><GID>1</GID><UNAME>${this.owner}</UNAME><GNAME>users</GNAME><NAME>${this.name}</NAME>` +
      `<LAST_POLL>0</LAST_POLL><STATE>${state}</STATE><LCM_STATE>${lcmState}</LCM_STATE><RESCHED>0</RESCHED>` +
      `<STIME>${Math.floor(this.createdAt / 1000)}</STIME><ETIME>0</ETIME><DEPLOY_ID></DEPLOY_ID>` +
      (this.locked
        ? '<LOCK><LOCKED>1</LOCKED><OWNER>0</OWNER><TIME>1798190000</TIME><REQ_ID>-1</REQ_ID></LOCK>'
        : '') +
      (withMonitoring ? this.monitoringXml : '<MONITORING></MONITORING>') +
      `${templateXml('TEMPLATE', this.template)}${templateXml('USER_TEMPLATE', this.userTemplate)}<HISTORY_RECORDS/></VM>`
    );
  }
}
