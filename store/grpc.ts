import { isGrpcServiceError } from '@temporalio/client';

export const GRPC = { invalidArgument: 3, notFound: 5, resourceExhausted: 8 };

/** The status with which Temporal has answered the call that caused this error, if it has. */
export function grpcCodeOf(error: unknown): number | undefined {
  if (isGrpcServiceError(error)) return error.code;
  return error instanceof Error ? grpcCodeOf(error.cause) : undefined;
}
