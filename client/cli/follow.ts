import logUpdate from 'log-update';
import pLimit from 'p-limit';
import { formatDuration } from '../../model/duration';
import type { Phase } from '../../model/machine/phases';
import type { Machine } from '../../model/machine/schema';
import { messageOf } from '../../model/problem';
import type { Tenure } from '../tenure';
import { invocation } from './invocation';
import { print, Table } from './output';

export interface FollowOptions {
  timeout?: number;
  /** Print plain lines even on a terminal, because something else writes to it too. */
  plain?: boolean;
}

/** Each wait polls the service, so only this many machines are followed at a time. */
const FOLLOWED_AT_ONCE = 16;

/** Shows machines' steps until each has reached the phase, or cannot: live on a terminal, and as plain lines in a pipe. */
export async function followMachines(
  tenure: Tenure,
  machines: Machine[],
  phase: Phase,
  {
    timeout: timeoutMs = Infinity,
    plain = !process.stdout.isTTY || invocation().format !== undefined,
  }: FollowOptions,
): Promise<void> {
  const view = plain ? plainView() : liveView();
  const deadline = Date.now() + timeoutMs;
  const limit = pLimit(FOLLOWED_AT_ONCE);
  const results = await Promise.allSettled(
    machines.map(({ metadata: { name, uid } }) =>
      limit(() => {
        const left = machines.length > FOLLOWED_AT_ONCE ? deadline - Date.now() : timeoutMs;
        return tenure.machines.waitFor(name, phase, { uid, timeoutMs: left, onProgress: view.show });
      }).finally(() => view.finish(uid)),
    ),
  );
  const failures = results.flatMap((result) =>
    result.status === 'rejected' ? [messageOf(result.reason)] : [],
  );
  if (failures.length > 0) throw new Error(failures.join('\n'));
}

interface View {
  show: (machine: Machine) => void;
  finish: (uid: string) => void;
}

/** Returns the text that follows a machine's phase and step. */
function detailOf({ status }: Machine): string {
  if (status.phase === 'Running') return status.addresses.join(', ');
  const leftovers = status.leftovers.length > 0 ? `left behind: ${status.leftovers.join('; ')}` : '';
  return status.failure?.reason ?? (status.waitingFor || leftovers || (status.kept ? 'kept' : ''));
}

function plainView(): View {
  const last = new Map<string, string>();
  return {
    show(machine) {
      const { metadata, status } = machine;
      const line = [`machine/${metadata.name}`, status.phase, status.step, detailOf(machine)]
        .filter(Boolean)
        .join(' ');
      if (last.get(metadata.uid) !== line) print(line);
      last.set(metadata.uid, line);
    },
    finish() {},
  };
}

function liveView(): View {
  const live = new Map<string, Machine>();
  const table = new Table();
  const row = (machine: Machine): string[] => {
    const { metadata, status } = machine;
    const step = status.steps.at(-1);
    const elapsed =
      step && !step.finishedAt
        ? formatDuration(Math.max(1_000, Date.now() - Date.parse(step.startedAt)))
        : '';
    return [
      `machine/${metadata.name}`,
      status.phase.padEnd(12),
      [status.step, elapsed, detailOf(machine)].filter(Boolean).join('  '),
    ];
  };
  const draw = (): void => logUpdate(table.format([...live.values()].map(row)).join('\n'));
  return {
    show(machine) {
      live.set(machine.metadata.uid, machine);
      draw();
    },
    // A finished machine's row is printed for good, above the rows that still change.
    finish(uid) {
      const machine = live.get(uid);
      live.delete(uid);
      logUpdate.clear();
      if (machine) print(...table.format([row(machine)]));
      if (live.size > 0) draw();
      else logUpdate.done();
    },
  };
}

/** Prints what a pool is doing until all its machines are ready and updated, or until it cannot get there. */
export async function followPool(tenure: Tenure, name: string, timeoutMs?: number): Promise<void> {
  const show = linePrinter(`pool/${name}`);
  await tenure.pools.waitUntilSettled(name, { timeoutMs, onProgress: ({ status }) => show(status.message) });
}

/** Prints what a managed cluster is waiting for until all its machines run its version, or until it cannot get there. */
export async function followCluster(tenure: Tenure, name: string, timeoutMs?: number): Promise<void> {
  const show = linePrinter(`cluster/${name}`);
  const { spec, status } = await tenure.clusters.waitUntilCurrent(name, {
    timeoutMs,
    onProgress: ({ status }) => show(status.waitingFor),
  });
  if (!status.window) show(`runs ${spec.version}`);
}

/** Returns a function that prints a sentence, unless that is empty or is the same as the last one. */
export function linePrinter(label: string): (sentence: string) => void {
  let last = '';
  return (sentence) => {
    if (sentence && sentence !== last) print(`${label} ${sentence}`);
    last = sentence;
  };
}

/** Runs every job, one after the other. If any fail, it throws their errors together at the end. */
export async function runAll(jobs: (() => Promise<unknown>)[]): Promise<void> {
  const errors: unknown[] = [];
  for (const job of jobs) await job().catch((error: unknown) => errors.push(error));
  if (errors.length > 1) throw new Error([...new Set(errors.map(messageOf))].join('\n'));
  if (errors.length > 0) throw errors[0];
}
