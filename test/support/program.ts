import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { until } from './waiting';

/** A child process, with everything that it has printed. */
export class Program {
  stdout = '';
  stderr = '';
  readonly child: ChildProcess;
  readonly ended: Promise<{ status: number | null; stdout: string; stderr: string }>;

  constructor(
    command: string,
    args: string[],
    { input = '', ...options }: SpawnOptions & { input?: string | Buffer } = {},
  ) {
    this.child = spawn(command, args, options);
    this.child.stdin!.on('error', () => {}).end(input);
    this.child.stdout!.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    this.child.stderr!.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    this.ended = once(this.child, 'close').then(([status]) => ({
      status,
      stdout: this.stdout,
      stderr: this.stderr,
    }));
  }

  get alive() {
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  async printed(pattern: RegExp) {
    await until(() => pattern.test(this.stdout + this.stderr) || !this.alive);
    if (!pattern.test(this.stdout + this.stderr)) {
      throw new Error(`It ended without ${pattern}:\n${this.stdout}${this.stderr}`);
    }
    return this;
  }

  stop(signal: NodeJS.Signals = 'SIGTERM') {
    this.child.kill(signal);
    return this.ended;
  }
}
