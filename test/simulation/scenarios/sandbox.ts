// Jest runs this before each simulated file. It puts the simulation into the file's sandbox, and takes all of it out of
// Jest's own process afterwards, which may run a real test next.
import { kernel, MINUTE } from '../kernel';
import { stopFollowingPromises } from '../kernel/globals';
import { fetch } from './fetch';

/** Jest's own timeout cannot end a test that waits for ever, because the kernel's loop never yields. */
const LONGEST_TEST_MINUTES = 20;

const { simulation } = globalThis as unknown as { simulation: { seed: string; realProcess: NodeJS.Process } };
const { seed, realProcess } = simulation;
const { nextTick } = realProcess;
const folder = realProcess.cwd();

kernel.begin(seed);
// The tests poll, and change their stand-ins without telling the kernel.
kernel.skipsQuietTime = false;
globalThis.fetch = fetch as never;
// A Temporal worker that a test starts by itself has the system's clock.
globalThis.performance = { now: () => kernel.now, timeOrigin: performance.timeOrigin } as never;
// A simulated instance's ID may be that of any real process.
process.kill = () => {
  throw new Error('A simulated test cannot signal a real process.');
};
// Node's streams call the real one, and a request's handler would lose its process with them.
realProcess.nextTick = process.nextTick;

const jestsHandlers = realProcess.listeners('unhandledRejection');
const onRejection: NodeJS.UnhandledRejectionListener = (error, promise) => {
  // Temporal's SDK may be loaded only after the globals are in place.
  const { failRunningWorkflow } = jest.requireActual('../temporal/workflow');
  if (!failRunningWorkflow(error)) for (const handler of jestsHandlers) handler(error, promise);
};
realProcess.removeAllListeners('unhandledRejection').on('unhandledRejection', onRejection);

function withDeadline(work: () => unknown) {
  return new Promise((resolve, reject) => {
    const deadline = kernel.afterPlayed(LONGEST_TEST_MINUTES * MINUTE, () =>
      reject(new Error(`It has not ended within ${LONGEST_TEST_MINUTES} simulated minutes.`)),
    );
    (async () => work())()
      .then(resolve, reject)
      .finally(() => deadline.close());
  });
}

const fileRandom = kernel.random;
const testNames: string[] = [];

Object.assign(simulation, {
  /** Gives a test chance of its own, so that no change to an earlier one gives it another world. */
  drawFor(name: string) {
    const namesakes = testNames.filter((each) => each === name).length;
    testNames.push(name);
    kernel.random = fileRandom.fork(`${name}/${namesakes}`);
  },
  run: (work: () => unknown) => kernel.run(() => withDeadline(work)),
  end() {
    stopFollowingPromises();
    realProcess.nextTick = nextTick;
    realProcess.off('unhandledRejection', onRejection).chdir(folder);
  },
});

// Tenure's modules import this substitute, and it imports them. Only if it is loaded first are they whole when it runs.
jest.requireActual('./substitutes/child-process');
