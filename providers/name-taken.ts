import { PermanentError } from '../model/errors';

/**
 * For a platform whose names are unique. `occupant` is the UID in the tags of the instance that has the
 * name, if they are this installation's: that one is a late arrival, which the watcher is about to remove.
 */
export function nameTaken(name: string, where: string, occupant: string | undefined): Error {
  return occupant
    ? new Error(`The VM ${name} in ${where} is still that of machine ${occupant}.`)
    : new PermanentError(
        'ProviderRejected',
        `A VM named ${name} that is not Tenure's exists in ${where}. Tenure leaves it alone: give the machine another name.`,
      );
}
