import { formatDuration } from '../model/duration';
import type { MaintenanceAction } from '../model/kinds/operations';
import { canReach, type Phase } from '../model/machine/phases';
import type { Machine, MachineManifest } from '../model/machine/schema';
import type { UnreadableMachine } from '../model/machine/unreadable';
import { existsAlready, uidIn } from '../model/manifests/assumptions';
import { manifestDifferences } from '../model/manifests/difference';
import { TenureError } from '../model/problem';
import { type Page, unless } from './http';
import { unseenLines } from './logs';
import { pause, pollMs } from './pause';
import {
  type ApplyOptions,
  type ApplyResult,
  type DeleteOptions,
  KindClient,
  type PollOptions,
  type Precondition,
} from './resources';

export interface CreateOptions extends ApplyOptions {
  /** A request that is repeated with the same key and name gives the same machine. */
  idempotencyKey?: string;
}

export interface MachineDeleteOptions extends DeleteOptions, Precondition {
  /** Also lowers the replicas of the machine's pool by one. */
  shrink?: boolean;
}

export interface DrainOptions {
  uid?: string;
  /** Also evicts the pods that no controller would make again. Disruption budgets still hold. */
  force?: boolean;
}

export interface MachineQuery {
  phase?: Phase;
  provider?: string;
  pool?: string;
  cluster?: string;
  labelSelector?: string;
}

export interface ListOptions {
  /** Lets the list go on without the machines whose records cannot be read, and is called once for each of them. */
  onUnreadable?: (machine: UnreadableMachine) => void;
}

export interface WaitOptions extends PollOptions<Machine> {
  /** By default, the machine that is the name's newest when the wait begins. */
  uid?: string;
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

export class Machines extends KindClient<'Machine'> {
  create(
    manifest: MachineManifest,
    { idempotencyKey, dryRun, assumeCluster, assumeAddressPools }: CreateOptions = {},
  ): Promise<Machine> {
    return this.http.send('POST', ['machines'], {
      body: manifest,
      query: { dryRun, assumeCluster, assumeAddressPools },
      headers: { 'idempotency-key': idempotencyKey },
    });
  }

  /** Changes the machine in place. A change to what it is made from is refused with 409. */
  edit(
    manifest: MachineManifest,
    { uid, dryRun }: { uid?: string; dryRun?: boolean } = {},
  ): Promise<Machine> {
    return this.http.send('PUT', ['machines', manifest.metadata.name], {
      body: manifest,
      query: { uid, dryRun },
    });
  }

  /** Creates the machine, or edits the one that has its name. A manifest with a UID or a version creates none. */
  async apply(manifest: MachineManifest, options: ApplyOptions = {}): Promise<ApplyResult<Machine>> {
    const { metadata, spec } = manifest;
    const { dryRun, createOnly } = options;
    const uid = uidIn(metadata);
    const isTied = uid !== undefined || Boolean(metadata.resourceVersion);
    const created = isTied ? undefined : await unless(409, this.create(manifest, options));
    if (created) return { outcome: 'created', resource: created };
    const existing = await unless(404, this.get(metadata.name));
    if (!existing || existing.status.phase === 'Deleting') {
      // The existing machine is now being deleted, or the refusal had another cause. A second attempt shows which.
      return { outcome: 'created', resource: await this.create(manifest, options) };
    }
    // An adopted machine gets its settings from its pool, and its adoption's manifest does not have them.
    if (!isTied && spec.adopt?.pool && spec.adopt.instanceId === existing.spec.adopt?.instanceId) {
      return { outcome: 'unchanged', resource: existing };
    }
    const resource = await this.edit(manifest, { uid: existing.metadata.uid, dryRun: dryRun || createOnly });
    if (manifestDifferences(existing, resource).length === 0) {
      return { outcome: 'unchanged', resource };
    }
    if (createOnly) throw new TenureError(409, existsAlready(`machine ${metadata.name}`));
    return { outcome: 'configured', resource };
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

  page(
    query: MachineQuery & { limit?: number; continue?: string; partial?: boolean } = {},
  ): Promise<Page<Machine>> {
    return this.http.send('GET', ['machines'], { query });
  }

  /** Every machine that matches, by name and then by age. It fails with 503 if one that may match cannot be read. */
  async list(query: MachineQuery = {}, { onUnreadable }: ListOptions = {}): Promise<Machine[]> {
    const lacking = new Map<string, UnreadableMachine>();
    const listed = await this.everyPage<Machine>({ ...query, partial: Boolean(onUnreadable) }, (page) => {
      for (const each of page.unreadable ?? []) lacking.set(each.name, each);
    });
    for (const each of lacking.values()) onUnreadable?.(each);
    const byUid = new Map(listed.map((each) => [each.metadata.uid, each]));
    const order = ({ metadata }: Machine): string =>
      `${metadata.name.replace(/\d+/g, (digits) => digits.padStart(10, '0'))} ${metadata.creationTimestamp}`;
    return [...byUid.values()]
      .map((machine) => ({ machine, key: order(machine) }))
      .sort((one, other) => (one.key < other.key ? -1 : 1))
      .map(({ machine }) => machine);
  }

  delete(name: string, options: MachineDeleteOptions = {}): Promise<Machine> {
    return this.http.send('DELETE', ['machines', name], { query: options });
  }

  /** Begins any kind of maintenance. {@link waitForMaintenance} follows it. */
  maintain(name: string, action: MaintenanceAction, { uid, force }: DrainOptions = {}): Promise<Machine> {
    return this.ask(action, { name }, { query: { uid, force } });
  }

  /** Cordons and drains its Node, and suspends its healing until {@link uncordon}. */
  drain(name: string, options: DrainOptions = {}): Promise<Machine> {
    return this.maintain(name, 'drain', options);
  }

  uncordon(name: string, options: { uid?: string } = {}): Promise<Machine> {
    return this.maintain(name, 'uncordon', options);
  }

  /** Drains it, reboots it, and uncordons it once it is Ready again. */
  reboot(name: string, options: DrainOptions = {}): Promise<Machine> {
    return this.maintain(name, 'reboot', options);
  }

  /** Tries its upgrade in place again, which its pool has begun. */
  upgrade(name: string, options: DrainOptions = {}): Promise<Machine> {
    return this.maintain(name, 'upgrade', options);
  }

  /** Waits for the end of a maintenance. Throws a {@link WaitError} if that has gone wrong. */
  async waitForMaintenance(accepted: Machine, options: WaitOptions = {}): Promise<Machine> {
    const { timeoutMs = Infinity, signal } = options;
    const { name, uid } = accepted.metadata;
    const asked = accepted.status.maintenance!;
    for (let [machine, began] = [accepted, Date.now()]; ; await pause(pollMs(began), signal)) {
      machine = (await unless(503, this.get(name, { uid }))) ?? machine;
      options.onProgress?.(machine);
      const { phase, maintenance, waitingFor } = machine.status;
      const fail = (why: string): WaitError => new WaitError(`Machine ${name} ${why}`.trim(), machine);
      if (maintenance?.problem) throw fail(`is cordoned. ${maintenance.problem}\n${maintenance.log ?? ''}`);
      if (phase !== accepted.status.phase) throw fail(`is ${phase}.`);
      if (maintenance?.state === (asked.state === 'Draining' ? 'Drained' : undefined)) return machine;
      if (maintenance?.since !== asked.since) {
        throw fail('has had another request, which has ended this one.');
      }
      if (Date.now() - began >= timeoutMs) {
        throw fail(`is still ${asked.state} after ${formatDuration(timeoutMs)}. ${waitingFor}`);
      }
    }
  }

  releaseHook(name: string, hook: string, { uid }: { uid?: string } = {}): Promise<Machine> {
    return this.ask('release', { name, hook }, { query: { uid } });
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
