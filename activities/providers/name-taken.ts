import { PermanentError } from './provider';

/**
 * For a platform whose names are unique. `holder` is the UID in the tags of the instance that has the
 * name, if they are this installation's: that one is a late arrival, which the watcher is about to remove.
 */
export function nameTaken(name: string, where: string, holder: string | undefined): Error {
  return holder
    ? new Error(`The VM ${name} in ${where} is still that of machine ${holder}.`)
    : new PermanentError(
        'ProviderRejected',
        `A VM named ${name} that is not Tenure's exists in ${where}. Tenure leaves it alone: give the machine another name.`,
      );
}
