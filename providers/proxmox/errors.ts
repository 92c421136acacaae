import { NoCapacity, PermanentError } from '..';

/** A call or a task has failed. Proxmox answers nearly every failure with the status 500, so its words tell them apart. */
export class ProxmoxError extends Error {
  constructor(
    message: string,
    /** It is missing if there was no answer. */
    readonly status?: number,
  ) {
    super(message);
  }
}

export const says = (error: unknown, words: RegExp): boolean =>
  error instanceof ProxmoxError && words.test(error.message);

/** Whether the error is about one node or storage, and not about the token or Tenure itself. */
export const isOutage = (error: unknown): error is ProxmoxError =>
  error instanceof ProxmoxError && error.status !== 401 && error.status !== 403;

export const rejected = (message: string): Error => new PermanentError('ProviderRejected', message);

const NO_ROOM =
  /not enough free space|no space left|out of space|insufficient free space|free space in thin pool|cannot allocate memory/i;
const PASSING = /got timeout|can't lock|is locked|no quorum|no such task/;
const FOR_GOOD =
  /Parameter verification failed|Permission check failed|feature is not supported|can't clone|shrinking disks|QEMU exited with code|vcpus allowed|(bridge|pool|storage) '[^']*' does not exist|KVM virtualisation configured/;

/** Throws what an error means for the create or the first start of a VM. One that is not known may pass. */
export function failCreate(error: unknown): never {
  if (says(error, NO_ROOM)) throw new NoCapacity((error as Error).message);
  if (says(error, FOR_GOOD) && !says(error, PASSING)) throw rejected((error as Error).message);
  throw error;
}
