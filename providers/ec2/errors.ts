import { DeletionProtected, messageOf, NoCapacity, PermanentError, ReplyTooLarge, Throttled } from '..';

const THROTTLES =
  /^(RequestLimitExceeded|Throttling|ThrottlingException|RequestThrottled|EC2ThrottledException)$/;
/** These client errors pass with time. A parameter mismatch means that an earlier attempt has created the instance. */
const PASSING =
  /^(Incorrect(Instance)?State|RequestExpired|ExpiredToken|IdempotentParameterMismatch|ConcurrentTagAccess|InvalidInstanceID\.NotFound)$/;
/** `Unsupported` is a type that the zone lacks. A limit of the account, such as VcpuLimitExceeded, is not among these. */
const NO_ROOM =
  /^(Insufficient\w*Capacity\w*|InsufficientFreeAddressesInSubnet|ReservationCapacityExceeded|SpotMaxPriceTooLow|UnfulfillableCapacity|Unsupported)$/;

/** Classifies an error of the SDK as permanent, throttled or passing. Its code is kept as its `name`. */
export function classified(error: unknown): Error {
  if (error instanceof PermanentError || error instanceof ReplyTooLarge) return error;
  const { name, $fault, $metadata } = error as Error & {
    $fault?: string;
    $metadata?: { httpStatusCode?: number };
  };
  if (name === 'CredentialsProviderError') {
    return new Error(`The AWS SDK finds no credentials: ${messageOf(error)}`);
  }
  if (!$fault) return new Error(`Cannot reach AWS: ${messageOf(error).split('\n')[0]}`);

  const message = `AWS says: ${name}: ${messageOf(error)}`;
  const status = $metadata?.httpStatusCode ?? 500;
  if (THROTTLES.test(name) || status === 429) return new Throttled(message);
  if (NO_ROOM.test(name)) return new NoCapacity(message);
  if (name === 'OperationNotPermitted' && /disableApi(Termination|Stop)/.test(message)) {
    return new DeletionProtected(message);
  }
  const reason = name === 'IdempotentInstanceTerminated' ? 'InstanceGone' : 'ProviderRejected';
  return Object.assign(
    status >= 500 || PASSING.test(name) ? new Error(message) : new PermanentError(reason, message),
    { name },
  );
}
