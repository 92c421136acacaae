import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import type { EmbeddedTemporal } from '../../workers/embedded-temporal';
import { balance } from '../support/load-balancer';
import { freePort } from '../support/ports';
import { ON_POSTGRES, type PostgresTemporal } from '../support/postgres-temporal';
import type { Program } from '../support/program';
import type { Dice } from './dice';
import type { Stage } from './stage';

/** Longer than an activity's heartbeat timeout, so that its work is given to the other worker. */
const LONG_STOP_MS = 13_000;
const ROLES = ['api', 'worker', 'worker', ...(ON_POSTGRES ? (['api'] as const) : [])] as const;
const [TEMPORAL, DATABASE] = [ROLES.length, ROLES.length + 1];
const TARGETS = [
  ...ROLES.flatMap((_, index) => [index, index]),
  TEMPORAL,
  ...(ON_POSTGRES ? [DATABASE, DATABASE] : []),
];

/** Temporal, the API and two workers. On PostgreSQL there are also the database, and a second API behind a load balancer. */
export class Processes {
  private temporal!: EmbeddedTemporal | PostgresTemporal;
  private programs: Program[] = [];
  private readonly strikes = new Map<number, Promise<unknown>>();
  private down = false;

  constructor(private readonly stage: Stage) {}

  async start() {
    const { site } = this.stage.world;
    const { providers } = parse(readFileSync(join(site.dir, 'tenure.yaml'), 'utf8'));
    const ports = await Promise.all(ROLES.map(() => freePort()));
    for (const [index, port] of ports.entries()) {
      site.configure(providers, `${index}.yaml`, ON_POSTGRES ? port : undefined);
    }
    if (ON_POSTGRES) {
      this.stage.atEnd.push(
        await balance(
          site.ports.api,
          ports.filter((_, index) => ROLES[index] === 'api'),
        ),
      );
    }
    await this.startAll();
  }

  private async startAll() {
    this.temporal = await this.stage.world.site.startOutsideTemporal();
    this.programs = await Promise.all(ROLES.map((_, index) => this.startRole(index)));
  }

  /** Shuts everything down, as for a backup or a restore, and starts it again. */
  async whileStopped(work: () => void) {
    this.down = true;
    await Promise.all(this.strikes.values());
    await Promise.all(this.programs.map((program) => program.stop()));
    await this.temporal.stop();
    work();
    await this.startAll();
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
      const [index, signal] = [dice.pick(TARGETS), dice.pick(signals)];
      const stopMs = ROLES[index] === 'worker' ? LONG_STOP_MS : 1_000 + dice.below(4_000);
      if (this.down || strikes.has(index)) continue;
      strikes.set(
        index,
        (index === DATABASE ? this.crashDatabase() : this.strike(index, signal, stopMs)).finally(() =>
          strikes.delete(index),
        ),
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
    // Temporal is started again by what runs it.
    if (role === 'temporal') {
      return this.stage.until(() => this.temporal.child !== child && this.temporalAnswers());
    }
    await this.programs[index]!.ended;
    this.programs[index] = await this.startRole(index);
  }

  /** At SIGQUIT all of PostgreSQL's processes end at once, and the next start recovers from the write-ahead log. */
  private async crashDatabase() {
    const { database } = this.temporal as PostgresTemporal;
    const child = database.child!;
    this.stage.tell('*', 'the database crashes');
    if (child.kill('SIGQUIT')) this.stage.count('SIGQUIT to the database');
    await this.stage.until(() => database.child !== child && this.temporalAnswers());
  }

  private temporalAnswers() {
    return this.stage.world.site.temporal.workflowService.describeNamespace({ namespace: 'default' });
  }

  /** A process ends if it finds no Temporal as it starts. */
  private startRole(index: number) {
    return this.stage.until(() => this.stage.world.site.start(ROLES[index], '--config', `${index}.yaml`));
  }
}
