export interface Deletion {
  force: boolean;
  abandon: boolean;
  /**
   * Set if the machine's cluster is being deleted and nothing of it survives. The teardown then skips the drain and the
   * etcd steps.
   */
  withCluster?: boolean;
}

/** Adds a request's options to a delete. Options are never taken back. */
export function escalated(deletion: Deletion | undefined, request: Partial<Deletion>): Deletion {
  return {
    force: Boolean(deletion?.force || request.force),
    abandon: Boolean(deletion?.abandon || request.abandon),
    withCluster: deletion?.withCluster || request.withCluster || undefined,
  };
}

/** Whether the request starts a delete, or adds an option to the one under way. */
export function escalates(deletion: Deletion | undefined, request: Partial<Deletion>): boolean {
  return JSON.stringify(escalated(deletion, request)) !== JSON.stringify(deletion);
}
