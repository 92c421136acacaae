import { randomUUID } from 'node:crypto';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import type { Installation } from '../test/support/installation';
import { median, perSecond, report, samples, timed, WARM_UP } from './figures';

export interface Floor {
  latencyMs: number;
  /** Workflows a second. */
  rate: number;
}

/** What a bare workflow of five empty activities does on the installation's server. */
export async function measureFloor(site: Installation): Promise<Floor> {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const connection = await NativeConnection.connect({ address: site.env.TEMPORAL_ADDRESS });
  const worker = await Worker.create({
    connection,
    taskQueue: 'floor',
    workflowsPath: require.resolve('./floor-workflow'),
    activities: { nothing: async () => {} },
  });
  const run = (): Promise<unknown> =>
    site.temporal.workflow.execute('floor', { taskQueue: 'floor', workflowId: randomUUID() });
  const figures = await worker.runUntil(async () => {
    await perSecond(WARM_UP, run);
    return { rate: await perSecond(200, run), latencyMs: median(await samples(21, () => timed(run))) };
  });
  await connection.close();
  report({ name: 'Floor: one at a time, median of 21', value: figures.latencyMs, unit: 'ms' });
  report({ name: 'Floor: 200, 25 at a time', value: figures.rate, unit: '/s' });
  return figures;
}
