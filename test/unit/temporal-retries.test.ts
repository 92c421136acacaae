import { type handleUnaryCall, Server, ServerCredentials, status } from '@grpc/grpc-js';
import { Connection } from '@temporalio/client';
import { noticingRepeats } from '../../store/repeated-calls';
import { retryInterceptors } from '../../workers/temporal-retries';
import { freePort } from '../support/ports';

const UNAVAILABLE = { code: status.UNAVAILABLE, details: 'It is starting.' };
const asIs = (bytes: Buffer) => bytes;

let server: Server;
let connection: Connection;
let copies: number;
let serve: (answer: Parameters<handleUnaryCall<Buffer, Buffer>>[1]) => unknown;

beforeEach(async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const handler: handleUnaryCall<Buffer, Buffer> = (_, answer) => (copies++, serve(answer));
  [server, copies] = [new Server(), 0];
  server.register(
    '/temporal.api.workflowservice.v1.WorkflowService/GetSystemInfo',
    handler,
    asIs,
    asIs,
    'unary',
  );
  await new Promise((resolve) => server.bindAsync(address, ServerCredentials.createInsecure(), resolve));
  connection = Connection.lazy({ address, interceptors: retryInterceptors() });
});
afterEach(() => connection.close().finally(() => server.forceShutdown()));

const call = () => connection.workflowService.getSystemInfo({});

test('a caller hears of each repeat of its call to Temporal', async () => {
  serve = (answer) => (copies < 3 ? answer(UNAVAILABLE) : answer(null, Buffer.alloc(0)));
  const onRepeat = jest.fn();
  await noticingRepeats(onRepeat, call);
  await noticingRepeats(onRepeat, call);
  expect([copies, onRepeat.mock.calls.length]).toEqual([4, 2]);
});

test('a call that is cancelled between two copies is not sent again, and ends with its last error', async () => {
  const controller = new AbortController();
  serve = (answer) => (copies === 1 ? answer(UNAVAILABLE) : answer(null, Buffer.alloc(0)));
  // The SDK draws the jitter of its pause when a copy has failed.
  const random = jest.spyOn(Math, 'random').mockImplementation(() => {
    if (copies === 1) queueMicrotask(() => controller.abort());
    return 0.5;
  });
  const calling = connection.withAbortSignal(controller.signal, call).finally(() => random.mockRestore());
  await expect(calling).rejects.toMatchObject(UNAVAILABLE);
  expect(copies).toBe(1);
});

test('a call is cancelled while its repeat waits for an answer', async () => {
  const controller = new AbortController();
  serve = (answer) => (copies === 1 ? answer(UNAVAILABLE) : controller.abort());
  await expect(connection.withAbortSignal(controller.signal, call)).rejects.toMatchObject({
    code: status.CANCELLED,
  });
}, 5_000);

test('a call whose connection is closed between two copies fails, and the process goes on', async () => {
  serve = (answer) => (answer(UNAVAILABLE), connection.close());
  await expect(call()).rejects.toMatchObject({ code: status.CANCELLED });
});
