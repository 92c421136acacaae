import { randomUUID } from 'node:crypto';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import memoizeOne from 'memoize-one';
import type { Installation } from '../test/support/installation';
import { median, perSecond, report, samples, timed, WARM_UP } from './figures';
import { countCoreTime, type Running } from './usage';

export interface Floor {
  latencyMs: number;
  /** Workflows a second. */
  rate: number;
}

const installRuntime = memoizeOne(() => Runtime.install({ logger: new DefaultLogger('ERROR') }));

/** What a bare workflow of five empty activities does on the installation's server. Its worker is in this process. */
export async function measureFloor(site: Installation, temporal: Running): Promise<Floor> {
  installRuntime();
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
    const reportCoreTime = countCoreTime({ Temporal: temporal });
    const rate = await perSecond(200, run);
    report({ name: 'Floor: 200, 25 at a time', value: rate, unit: '/s' });
    reportCoreTime(200);
    return { rate, latencyMs: median(await samples(21, () => timed(run))) };
  });
  await connection.close();
  report({ name: 'Floor: one at a time, median of 21', value: figures.latencyMs, unit: 'ms' });
  return figures;
}
