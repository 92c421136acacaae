import { setTimeout as sleep } from 'node:timers/promises';
import type { EmbeddedTemporal } from '../../workers/embedded-temporal';
import type { Program } from '../support/program';
import type { Dice } from './dice';
import type { Stage } from './stage';

/** Longer than an activity's heartbeat timeout, so that its work is given to the other worker. */
const LONG_STOP_MS = 13_000;
const ROLES = ['api', 'worker', 'worker'] as const;
const TEMPORAL = ROLES.length;

/** Temporal, the API and two workers. */
export class Processes {
  private temporal!: EmbeddedTemporal;
  private programs: Program[] = [];
  private readonly strikes = new Map<number, Promise<unknown>>();
  private down = false;

  constructor(private readonly stage: Stage) {}

  async start() {
    this.temporal = await this.stage.world.site.startOutsideTemporal();
    this.programs = await Promise.all(ROLES.map((role) => this.startRole(role)));
  }

  /** Shuts everything down, as for a backup or a restore, and starts it again. */
  async whileStopped(work: () => void) {
    this.down = true;
    await Promise.all(this.strikes.values());
    await Promise.all(this.programs.map((program) => program.stop()));
    await this.temporal.stop();
    work();
    await this.start();
    this.down = false;
  }

  /** Kills, ends and stops them, for as long as the storm lasts. */
  async keepStriking(dice: Dice, everyMs: number) {
    const { stage, strikes } = this;
    const signals = [
      ...(stage.troubles.includes('kill') ? (['SIGKILL', 'SIGKILL', 'SIGKILL', 'SIGSTOP'] as const) : []),
      ...(stage.troubles.includes('sigterm') ? (['SIGTERM', 'SIGTERM'] as const) : []),
    ];
    if (signals.length === 0) return;
    for (await sleep(everyMs); stage.stormy; await sleep(everyMs / 2 + dice.below(everyMs))) {
      const [index, signal] = [dice.pick([0, 0, 1, 1, 2, 2, TEMPORAL]), dice.pick(signals)];
      const stopMs = ROLES[index] === 'worker' ? LONG_STOP_MS : 1_000 + dice.below(4_000);
      if (this.down || strikes.has(index)) continue;
      strikes.set(
        index,
        this.strike(index, signal, stopMs).finally(() => strikes.delete(index)),
      );
    }
    await Promise.all(strikes.values());
  }

  private async strike(index: number, signal: NodeJS.Signals, stopMs: number) {
    const role = ROLES[index] ?? 'temporal';
    const child = (this.programs[index] ?? this.temporal).child!;
    this.stage.tell('*', `${role} ${index} gets ${signal}`);
    if (child.kill(signal)) this.stage.count(`${signal} to ${role}`);
    if (signal === 'SIGSTOP') return void (await sleep(stopMs).then(() => child.kill('SIGCONT')));
    // The embedded server starts itself again.
    if (role === 'temporal') {
      return this.stage.until(() => this.temporal.child !== child && this.temporalAnswers());
    }
    await this.programs[index]!.ended;
    this.programs[index] = await this.startRole(role);
  }

  private temporalAnswers() {
    return this.stage.world.site.temporal.workflowService.describeNamespace({ namespace: 'default' });
  }

  /** A process ends if it finds no Temporal as it starts. */
  private startRole(role: (typeof ROLES)[number]) {
    return this.stage.until(() => this.stage.world.site.start(role));
  }
}
