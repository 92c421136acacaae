import assert from 'node:assert/strict';
import { join } from 'node:path';
import { asyncLocalStorage, type Context } from '@temporalio/activity';
import type { ActivityInterceptorsFactory, WorkerOptions } from '@temporalio/worker';
import { pino } from 'pino';
import { withLocalCalls } from '../../activities/runtime/local';
import { systemClock } from '../../io/clock';
import type { StepRun } from '../../model/machine/schema';
import { Store } from '../../store';
import { loadConfig } from '../../workers/config';
import { LiveConfig } from '../../workers/live-config';
import { Metrics } from '../../workers/metrics';
import { sealingFor } from '../../workers/sealing';
import { startWorker } from '../../workers/worker';
import { replayHistories } from './histories';
import { type Installation, ROOT } from './installation';
import { withOpenNebula } from './with-opennebula';

const BUNDLE = join(ROOT, 'dist/workflow-bundle.js');

export interface Tamper {
  (
    step: Pick<StepRun, 'name' | 'stage'>,
    run: () => Promise<unknown>,
    call?: Context['info'],
  ): Promise<unknown>;
  /** It gets between local activities too. Without this they are deferred, so that it can hold a call for long. */
  takesLocalCalls?: boolean;
  /** It lets an activity go on to the calls of later steps. Without this, each step makes its own. */
  takesSharedCalls?: boolean;
}

/** The step of each activity that can be local. The memo does not show that step until the activity has ended. */
export const LOCAL_STEPS: Record<string, string> = {
  checkProvider: 'checkProvider',
  waitForAddress: 'waitForAddress',
  destroyInstance: 'destroyInstance',
  waitUntilGone: 'destroyInstance',
};

const QUICK_PROVIDERS = { byName: { get: () => ({ wasQuickAt: () => true }) } } as never;

/** Makes a local call as Tenure does for a quick provider, with the tamper in the place of the activity. */
function tamperLocally(context: Context, tamper: Tamper, ref: unknown, next: () => Promise<unknown>) {
  const { info } = context;
  const name = LOCAL_STEPS[info.activityType] ?? assert.fail(`LOCAL_STEPS lacks ${info.activityType}.`);
  const stage =
    info.workflowType === 'deleteMachine' ? 'delete' : name === 'destroyInstance' ? 'undo' : 'create';
  // The activity must not limit and wrap the call a second time.
  const ordinary = Object.create(context, { info: { value: { ...info, isLocal: false } } });
  const tampered: (ref: unknown) => Promise<unknown> = () =>
    tamper({ name, stage }, () => asyncLocalStorage.run(ordinary, next), info);
  return withLocalCalls(QUICK_PROVIDERS, { [info.activityType]: tampered }, systemClock)[info.activityType]!(
    ref,
  );
}

/**
 * A real worker in this process, whose activities a test can get between, machine by machine. A pool's have no step.
 * When it stops, every history is replayed, so any code that is not deterministic fails the test.
 */
export async function startFaultyWorker(
  site: Pick<Installation, 'dir' | 'env' | 'temporal'>,
  overrides: Partial<WorkerOptions> = {},
  tampers = new Map<string, Tamper>(),
) {
  const config = await loadConfig(join(site.dir, 'tenure.yaml'));
  const store = new Store(site.temporal, sealingFor(config, false));

  /** By the name of an activity, what it waits for before it runs. */
  const before = new Map<string, () => Promise<unknown>>();
  const intercept: ActivityInterceptorsFactory = (context) => ({
    inbound: {
      async execute(input, next) {
        const hold = before.get(context.info.activityType);
        if (hold) await hold();
        // An activity that takes nothing with a name goes by its workflow's ID.
        const { name } = (input.args[0] ?? {}) as { name?: string };
        const workflowId = context.info.workflowExecution?.workflowId ?? '';
        const tamper = tampers.get(name ?? (tampers.has(workflowId) ? workflowId : ''));
        if (!tamper) return next(input);
        if (context.info.isLocal) {
          if (!tamper.takesLocalCalls) return { deferred: 'A test tampers with it.' };
          return tamperLocally(context, tamper, input.args[0], () => next(input));
        }
        const [saga, uid] = context.info.workflowExecution!.workflowId.split('/');
        const progress =
          saga === 'pool' ? undefined : await store.machines.readProgress(saga as 'create', uid!);
        const [subject, ...rest] = input.args as [object, ...unknown[]];
        const args = tamper.takesSharedCalls ? input.args : [{ ...subject, sharing: undefined }, ...rest];
        return tamper(progress?.status.steps.at(-1) as StepRun, () => next({ ...input, args }), context.info);
      },
    },
  });

  const log = pino({ level: 'silent' });
  const worker = await startWorker(
    {
      config,
      live: await LiveConfig.open(config, 'worker', log),
      target: { namespace: 'default', embedded: false, connection: { address: site.env.TEMPORAL_ADDRESS! } },
      store,
      metrics: new Metrics(),
      log,
    },
    {
      workflowBundle: { codePath: BUNDLE },
      interceptors: { activity: [intercept] },
      ...overrides,
    },
  );
  async function stop() {
    await worker.stop();
    for await (const { workflowId, error } of replayHistories(site.temporal, BUNDLE)) {
      assert(!error, `${workflowId} does not replay: ${error?.message}`);
    }
  }
  return { tampers, before, stop };
}

/** An installation on OpenNebula whose only worker is such a one, for the whole of a test file. */
export function servedByFaultyWorker(settings: object = {}, overrides: Partial<WorkerOptions> = {}) {
  const world = {} as Awaited<ReturnType<typeof withOpenNebula>> &
    Awaited<ReturnType<typeof startFaultyWorker>>;
  beforeAll(async () => {
    Object.assign(world, await withOpenNebula(settings));
    await world.site.startOutsideTemporal();
    await world.site.start('api');
    Object.assign(world, await startFaultyWorker(world.site, overrides));
  });
  afterAll(async () => {
    await Promise.resolve(world.stop?.()).finally(world.close);
  });
  return world;
}
