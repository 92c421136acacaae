import { z } from 'zod';
import { type Instance, type ProviderState } from '..';
import { flag, type Session, sessionAt } from './cluster';
import { type Endpoint, type Parameters, path } from './endpoint';
import { says } from './errors';
import { type Marks, marksOn } from './marks';
import { type Config, vmConfig } from './vm-config';

export interface Vm {
  id: number;
  node: string;
  /** For a VM that is not Tenure's or is out of sight, a survey may have only the name, the tags and the lock. */
  config: Config;
  marks?: Marks;
  /** It is `running`, `stopped`, or one of QEMU's words for a guest that stands still. */
  power: string;
  /** In seconds. */
  uptime: number;
  /** The state of its HA resource, if it has one. */
  ha?: string;
  /** Why its node cannot be asked about it, if it cannot. */
  unseen?: string;
}

const current = z.object({
  status: z.string(),
  qmpstatus: z.string().optional(),
  uptime: z.number().default(0),
  ha: z.object({ managed: flag, state: z.string().nullish() }).optional(),
});

export const pathOf = ({ node, id }: Pick<Vm, 'node' | 'id'>): string => path`/nodes/${node}/qemu/${id}`;

/** A node knows only its own VMs, so this error never shows that a VM is gone. */
export const isElsewhere = (error: unknown): boolean => says(error, /Configuration file '.*' does not exist/);

export async function readVm(api: Endpoint, at: Pick<Vm, 'node' | 'id'>, installation: string): Promise<Vm> {
  // In this order, a VM that is started in between shows as running, and never as one that has not been started.
  const config = await api.get(vmConfig, `${pathOf(at)}/config`);
  const { status, qmpstatus, uptime, ha } = await api.get(current, `${pathOf(at)}/status/current`);
  return {
    id: at.id,
    node: at.node,
    config,
    marks: marksOn(at.id, config, installation),
    power: powerOf(status, qmpstatus, config.lock),
    uptime,
    ha: ha?.managed ? (ha.state ?? 'queued') : undefined,
  };
}

export function powerOf(status: string, qemu = '', lock = ''): string {
  // To back up a VM that is switched off, Proxmox starts QEMU without its guest.
  if (lock === 'backup' && qemu === 'prelaunch') return 'stopped';
  const standsStill = /^(paused|suspended|io-error|internal-error|guest-panicked)$/.test(qemu);
  return status === 'running' && standsStill ? qemu : status;
}

/** The one question about a VM whose answer no missing privilege changes. The quorum must have lasted through it. */
export async function isIdFree({ api }: Session, id: number): Promise<boolean> {
  try {
    await api.get(z.coerce.number().pipe(z.literal(id)), '/cluster/nextid', { vmid: id });
  } catch (error) {
    if (says(error, /already exists/)) return false;
    throw error;
  }
  await sessionAt(api);
  return true;
}

/** A machine's VM in the course of several changes. Each is refused if someone else has changed the VM since it was read. */
export class OwnVm {
  constructor(
    readonly api: Endpoint,
    public now: Vm & { marks: Marks },
  ) {}

  async change(parameters: Parameters): Promise<void> {
    await this.api.put(`${pathOf(this.now)}/config`, { ...parameters, digest: this.now.config.digest });
    await this.refresh();
  }

  /** Runs a task on the VM, after which it is on the given node. */
  async run(method: 'POST' | 'PUT', action: string, parameters?: Parameters, node?: string): Promise<void> {
    await this.api.task(method, `${pathOf(this.now)}/${action}`, parameters);
    await this.refresh(node);
  }

  async refresh(node = this.now.node): Promise<void> {
    const { id, marks: before } = this.now;
    const { marks, ...vm } = await readVm(this.api, { id, node }, before.installation);
    if (marks?.uid !== before.uid) throw new Error(`The VM ${id} has just lost this machine's marks.`);
    this.now = { ...vm, marks };
  }
}

/** Whether HA leaves it switched off. */
export const isLeftAlone = ({ ha }: Vm): boolean =>
  !ha || ['stopped', 'disabled', 'ignored', 'error'].includes(ha);

function stateOf({ config, marks, power, unseen }: Vm): ProviderState {
  if (unseen) return power === 'running' ? 'running' : 'stopped';
  // A clone can still fail and vanish. Until it has ended, it must not be taken for the machine's instance.
  if (marks?.stage === 'cloned' && config.lock === 'clone') return 'leftoverDisk';
  if (marks?.stage === 'cloned') return power === 'stopped' || config.lock ? 'neverStarted' : 'failed';
  if (power === 'running') return 'running';
  const hasRun = !marks || marks.stage === 'started' || power !== 'stopped' || config.lock === 'suspended';
  return hasRun ? 'stopped' : 'neverStarted';
}

export function conditionOf(vm: Vm): Pick<Instance, 'state' | 'detail' | 'poweredOff'> {
  const { config, power, node, ha, unseen } = vm;
  const state = stateOf(vm);
  if (unseen) return { state, detail: `out of sight, because ${unseen}` };
  const detail = [
    state === 'failed' ? 'started by someone else before Tenure had set it up' : `${power} on ${node}`,
    config.lock && `locked (${config.lock})`,
    ha && `in the HA state ${ha}`,
  ];
  const isOff = power === 'stopped' && isLeftAlone(vm) && config.lock !== 'suspended';
  return { state, detail: detail.filter(Boolean).join(', and '), poweredOff: isOff || undefined };
}
