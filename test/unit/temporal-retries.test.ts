import { Connection } from '@temporalio/client';
import { noticingRepeats } from '../../store/repeated-calls';
import { retryInterceptors } from '../../workers/temporal-retries';
import { freePort } from '../support/ports';

test('a caller hears of each repeat of its own call to Temporal, and not of the first copy', async () => {
  const address = `127.0.0.1:${await freePort()}`;
  let copies = 0;
  const connection = Connection.lazy({
    address,
    interceptors: [
      ...retryInterceptors().slice(0, 1),
      (options, next) => (copies++, retryInterceptors()[1]!(options, next)),
    ],
  });
  const heardAfter: number[] = [];
  const onRepeat = () => {
    if (heardAfter.push(copies) === 2) void connection.close();
  };
  await expect(
    noticingRepeats(onRepeat, () => connection.workflowService.getSystemInfo({})),
  ).rejects.toThrow();
  expect(heardAfter.slice(0, 2)).toEqual([1, 2]);
});
