import { InterceptingCall, type Interceptor, Metadata, type NextCall, status } from '@grpc/grpc-js';
import { defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from '@temporalio/client';
import { messageOf } from '../model/problem';
import { repeatListener } from '../store/repeated-calls';

/**
 * The SDK's own retries, made safe. It tries a call again from a timer, where a connection that has been closed
 * meanwhile throws, which ends the process. This fails the call instead.
 */
export const retryInterceptors = (): Interceptor[] => [
  tellingOfRepeats(makeGrpcRetryInterceptor(defaultGrpcRetryOptions())),
  (options, nextCall) => {
    try {
      return new InterceptingCall(nextCall(options));
    } catch (error) {
      return new InterceptingCall(cancelledCall(messageOf(error)));
    }
  },
];

function tellingOfRepeats(retrying: Interceptor): Interceptor {
  return (options, nextCall) => {
    const onRepeat = repeatListener();
    let copies = 0;
    return retrying(options, (next) => {
      if (copies++ > 0) onRepeat?.();
      return nextCall(next);
    });
  };
}

function cancelledCall(details: string): ReturnType<NextCall> {
  const ignore = (): void => {};
  return {
    start(_, listener) {
      listener?.onReceiveMessage?.(null);
      listener?.onReceiveStatus?.({ code: status.CANCELLED, details, metadata: new Metadata() });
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
