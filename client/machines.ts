import { manifestDifferences } from '../model/difference';
import { formatDuration } from '../model/duration';
import type { Machine, MachineManifest } from '../model/machine';
import { canReach, type Phase } from '../model/phases';
import { TenureError } from '../model/problem';
import { type Http, type Page, unless } from './http';
import { unseenLines } from './logs';
import { pause, pollMs } from './pause';

export interface ApplyOptions {
  /** Checks everything, and changes nothing. */
  dryRun?: boolean;
  /** In a dry run, do not check that the cluster exists, because it is about to be created. */
  assumeCluster?: boolean;
}

export interface CreateOptions extends ApplyOptions {
  /** A request that is repeated with the same key and name gives the same machine. */
  idempotencyKey?: string;
}

export interface DeleteOptions {
  /** Delete only the machine with this UID, and no other machine of the same name. */
  uid?: string;
  /** Skips drain and hooks. */
  force?: boolean;
  /** Gives up on what cannot be reached, and names it as leftovers. What can be reached is still destroyed. */
  abandon?: boolean;
}

export interface MachineQuery {
  phase?: Phase;
  provider?: string;
  pool?: string;
  cluster?: string;
  labelSelector?: string;
}

export interface WaitOptions {
  /** By default, the machine that is the name's newest when the wait begins. */
  uid?: string;
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Called with each reading of the machine. */
  onProgress?(machine: Machine): void;
}

export interface ApplyResult<Resource> {
  outcome: 'created' | 'configured' | 'unchanged';
  resource: Resource;
}

/** A wait that ran out of time, or whose phase can no longer be reached. */
export class WaitError extends Error {
  override readonly name = 'WaitError';

  constructor(
    message: string,
    /** The machine as it was last read. */
    readonly machine: Machine,
  ) {
    super(message);
  }
}

const LOG_POLL_MS = 1_000;

export class Machines {
  constructor(private readonly http: Http) {}

  create(
    manifest: MachineManifest,
    { idempotencyKey, dryRun, assumeCluster }: CreateOptions = {},
  ): Promise<Machine> {
    return this.http.send('POST', ['machines'], {
      body: manifest,
      query: { dryRun, assumeCluster },
      headers: { 'idempotency-key': idempotencyKey },
    });
  }

  /**
   * Creates the machine, unless an identical one exists. If one exists with another spec, the request is refused with
   * 409.
   */
  async apply(manifest: MachineManifest, options: ApplyOptions = {}): Promise<ApplyResult<Machine>> {
    const created = await unless(409, this.create(manifest, options));
    if (created) return { outcome: 'created', resource: created };
    const existing = await unless(404, this.get(manifest.metadata.name));
    if (!existing || existing.status.phase === 'Deleting') {
      // The existing machine is now being deleted, or the refusal had another cause. A second attempt shows which.
      return { outcome: 'created', resource: await this.create(manifest, options) };
    }
    const { machineManifest } = await import('../model/machine');
    const changed = manifestDifferences(existing, machineManifest.parse(manifest));
    if (changed.length === 0) return { outcome: 'unchanged', resource: existing };
    throw new TenureError(
      409,
      `Machine ${existing.metadata.name} exists with another ${changed.join(', ')}. A machine's spec and labels never change: to replace it, delete it and apply again.`,
    );
  }

  /** The name's newest machine, or the one with this UID, also when that is Deleted. */
  get(name: string, { uid }: { uid?: string } = {}): Promise<Machine> {
    return this.http.send('GET', ['machines', name], { query: { uid } });
  }

  /**
   * Lists the machine that waits for the name, the one that has it, and the last few that had it. The newest comes
   * first.
   */
  async holders(name: string): Promise<Machine[]> {
    return (await this.http.send<Page<Machine>>('GET', ['machines', name, 'holders'])).items;
  }

  page(query: MachineQuery & { limit?: number; continue?: string } = {}): Promise<Page<Machine>> {
    return this.http.send('GET', ['machines'], { query });
  }

  /** Every machine that matches, by name and then by age. */
  async list(query: MachineQuery = {}): Promise<Machine[]> {
    const byUid = new Map<string, Machine>();
    let position: string | undefined;
    do {
      const page = await this.page({ ...query, continue: position });
      for (const machine of page.items) byUid.set(machine.metadata.uid, machine);
      position = page.continue;
    } while (position);
    const order = ({ metadata }: Machine): string =>
      `${metadata.name.replace(/\d+/g, (digits) => digits.padStart(10, '0'))} ${metadata.creationTimestamp}`;
    return [...byUid.values()].sort((one, other) => (order(one) < order(other) ? -1 : 1));
  }

  delete(name: string, options: DeleteOptions = {}): Promise<Machine> {
    return this.http.send('DELETE', ['machines', name], { query: options });
  }

  releaseHook(name: string, hook: string, { uid }: { uid?: string } = {}): Promise<Machine> {
    return this.http.send('DELETE', ['machines', name, 'hooks', hook], { query: { uid } });
  }

  /** The end of the instance's console, or the last lines that a failed create has kept. 409 if its provider has no log. */
  logs(name: string, { uid }: { uid?: string } = {}): Promise<string> {
    return this.http.text(['machines', name, 'logs'], { query: { uid } });
  }

  /**
   * Yields the log's lines, and then each new line, until the machine has no instance and will get none. It continues
   * through outages.
   */
  async *followLogs(
    name: string,
    options: { uid?: string; signal?: AbortSignal } = {},
  ): AsyncGenerator<string> {
    let machine = await this.get(name, options);
    let seen: string[] = [];
    for (let text: string | undefined = await this.logs(name, machine.metadata); ;) {
      const { phase, instanceState = 'gone' } = machine.status;
      const isLast =
        text !== undefined &&
        (phase === 'Deleted' || (phase === 'Failed' && ['gone', 'remnant'].includes(instanceState)));
      // A last line without a line break may still grow, so it is held back.
      const lines = (isLast ? text?.replace(/(?<=.)$/, '\n') : text)?.split('\n').slice(0, -1) ?? [];
      yield* unseenLines(seen, lines);
      if (isLast) return;
      if (lines.length > 0) seen = lines;
      await pause(LOG_POLL_MS, options.signal);
      machine = (await unless(503, this.get(name, machine.metadata))) ?? machine;
      text = await unless(502, unless(503, this.logs(name, machine.metadata)));
    }
  }

  /** Waits for a phase, through outages of the service. Throws a {@link WaitError} as soon as the machine cannot get there by itself. */
  async waitFor(name: string, phase: Phase, options: WaitOptions = {}): Promise<Machine> {
    const { timeoutMs = Infinity, signal } = options;
    const began = Date.now();
    const deadline = began + timeoutMs;
    let machine = await this.get(name, options);
    for (;;) {
      options.onProgress?.(machine);
      const { status, metadata } = machine;
      if (status.phase === phase) return machine;
      // A Failed machine changes only on request. If it has failed during a delete, its teardown has stopped.
      const halted = status.phase === 'Failed' && metadata.deletionTimestamp !== undefined;
      const failure = status.failure ? ` ${status.failure.reason}: ${status.failure.message}` : '';
      if (halted || !canReach(status.phase, phase)) {
        throw new WaitError(
          `Machine ${name} is ${status.phase}, and will not become ${phase}.${failure}`,
          machine,
        );
      }
      if (Date.now() >= deadline) {
        throw new WaitError(
          `Machine ${name} is still ${status.phase} after ${formatDuration(timeoutMs)}. ${status.waitingFor}`.trim(),
          machine,
        );
      }
      await pause(Math.min(pollMs(began), deadline - Date.now()), signal);
      machine = (await unless(503, this.get(name, metadata))) ?? machine;
    }
  }
}
