// The faulty worker as a process of its own, which can run in a test host's network and can be killed. The test's
// tampers stay in the test's process, and steer each activity through messages.
import { AsyncResource } from 'node:async_hooks';
import { Client, Connection } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { startFaultyWorker, type Tamper } from './faulty-worker';
import { type Installation, ROOT } from './installation';
import type { TestHost } from './test-host';

type ToTest =
  { id: number; name: string; step: Parameters<Tamper>[0] } | { id: number; ran: 'well' | 'badly' };
type ToWorker = { id: number } & (
  { order: 'run' | 'finish' } | { order: 'throw'; type: string; message: string }
);

/** `tamperFor` is asked about every activity of a machine's sagas. */
export async function startRemoteWorker(
  site: Installation,
  host: TestHost,
  tamperFor: (name: string) => Tamper | undefined,
) {
  const program = host.spawnInNetwork([process.execPath, '--import', 'tsx', __filename, site.dir], {
    cwd: ROOT,
    env: site.env,
    stdio: ['pipe', 'pipe', 'pipe', 'ipc'],
  });
  site.programs.push(program);
  const send = (message: ToWorker) => program.child.send(message, () => {});
  const running = new Map<number, (wentWell: boolean) => void>();
  /** The activity's own error stays in the worker, and this stands for it. */
  const itsOwnError = new Error();

  program.child.on('message', (message: ToTest) => {
    const { id } = message;
    if ('ran' in message) return running.get(id)!(message.ran === 'well');
    const run = () =>
      new Promise((resolve, reject) => {
        running.set(id, (wentWell) => (wentWell ? resolve(undefined) : reject(itsOwnError)));
        send({ id, order: 'run' });
      });
    (tamperFor(message.name)?.(message.step, run) ?? run()).then(
      () => send({ id, order: 'finish' }),
      (error) =>
        send(
          error === itsOwnError
            ? { id, order: 'finish' }
            : { id, order: 'throw', type: error.type ?? 'Error', message: error.message },
        ),
    );
  });
  return program.printed(/is ready/);
}

async function main(dir: string) {
  const calls = new Map<number, (message: ToWorker) => void>();
  process.on('message', (message: ToWorker) => calls.get(message.id)!(message));
  process.on('disconnect', () => process.exit());

  const tamperOf =
    (name: string): Tamper =>
    (step, run) =>
      new Promise((resolve, reject) => {
        const id = calls.size;
        let last: Promise<unknown>;
        // The activity's context is in the asynchronous context of this call.
        const runInContext = AsyncResource.bind(run);
        calls.set(id, (message) => {
          if (message.order === 'throw') reject(ApplicationFailure.create(message));
          else if (message.order === 'finish') resolve(last);
          else {
            (last = runInContext())
              .then(
                () => 'well',
                () => 'badly',
              )
              .then((ran) => process.send!({ id, ran }));
          }
        });
        process.send!({ id, name, step });
      });
  const temporal = new Client({ connection: Connection.lazy({ address: process.env.TEMPORAL_ADDRESS }) });
  const tampers = new Map<string, Tamper>();
  tampers.get = (name) => (name ? tamperOf(name) : undefined);
  // Tenure's own thread for workflows exists only in the build, and this process runs the source.
  await startFaultyWorker({ dir, env: process.env, temporal }, {}, tampers);
  console.log('The worker is ready');
}

if (require.main === module) void main(process.argv[2]!);
