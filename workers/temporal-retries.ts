import {
  InterceptingCall,
  type Interceptor,
  Metadata,
  type NextCall,
  status,
  type StatusObject,
} from '@grpc/grpc-js';
import { defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from '@temporalio/client';
import { messageOf } from '../model/problem';
import { repeatListener } from '../store/repeated-calls';

type Call = ReturnType<NextCall>;

const DEFAULTS = defaultGrpcRetryOptions();

/**
 * The SDK's own retries, made safe in two ways.
 *
 * The SDK cancels only the first copy of a call, and goes on repeating it for some 25 s. A request that has been answered
 * with a 503 would then be carried out once Temporal is back, on top of later ones. Here a cancelled call is not sent
 * again, and ends with the error of its last copy.
 *
 * And it sends a copy from a timer, where a connection that has been closed meanwhile throws, which ends the process.
 * This fails the call instead.
 */
export const retryInterceptors = (): Interceptor[] => [withRetries];

const withRetries: Interceptor = (options, nextCall) => {
  const onRepeat = repeatListener();
  let isCancelled = false;
  let copy: Call | undefined;
  let lastEnd: StatusObject | undefined;

  const retrying = makeGrpcRetryInterceptor({
    ...DEFAULTS,
    retryableDecider(attempt, end) {
      lastEnd = end;
      return !isCancelled && DEFAULTS.retryableDecider(attempt, end);
    },
  });
  const nextCopy: NextCall = (given) => {
    if (isCancelled) return endedCall(lastEnd!);
    if (copy) onRepeat?.();
    try {
      return (copy = new InterceptingCall(nextCall(given)));
    } catch (error) {
      return endedCall({ code: status.CANCELLED, details: messageOf(error), metadata: new Metadata() });
    }
  };
  return new InterceptingCall(retrying(options, nextCopy), {
    cancel() {
      isCancelled = true;
      copy?.cancelWithStatus(status.CANCELLED, 'Cancelled on client');
    },
  });
};

function endedCall(end: StatusObject): Call {
  const ignore = (): void => {};
  return {
    start(_, listener) {
      listener?.onReceiveMessage?.(null);
      listener?.onReceiveStatus?.(end);
    },
    sendMessage: ignore,
    sendMessageWithContext: ignore,
    startRead: ignore,
    halfClose: ignore,
    cancelWithStatus: ignore,
    getPeer: () => 'unknown',
    getAuthContext: () => null,
  };
}
