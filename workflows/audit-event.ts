/** `event/<key>` has one event in its memo, for which no other workflow has a record. Temporal retains it like any other. */
export function auditEvent(): Promise<void> {
  return Promise.resolve();
}
