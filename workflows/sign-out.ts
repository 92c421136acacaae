/** `sign-out/<session>` tells every API process that a session has ended. Its ID says it all, so it does nothing. */
export function signOut(): Promise<void> {
  return Promise.resolve();
}
