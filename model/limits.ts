/** The limits on input and on replies. `docs/reference/limits.md` states the same figures. */
export const LIMITS = {
  requestBytes: 256 * 1024,
  userDataBytes: 64 * 1024,
  labels: 32,
  labelValueLength: 256,
  annotationBytes: 8 * 1024,
  hooks: 16,
  /** The changes to a machine's timeouts during its create. */
  timeoutEdits: 500,
  addons: 32,
  snapshots: 50,
  replicas: 2_000,
  zones: 16,
  fallbacks: 8,
  windows: 8,
  drainRules: 64,
  /** The address pools of an installation, the ranges of one, and the leases of all together. */
  addressPools: 200,
  addressRanges: 32,
  leases: 8_000,
  /** A pool's `inPlace.install`. */
  installLength: 8_192,
  /** A host can be this many upgrades and renewals behind its pool, and still be upgraded in place. */
  editions: 50,
  /** The revisions in a pool's history, and their size together. */
  revisions: 10,
  revisionBytes: 192 * 1024,
  /** The latest events, which a machine, and a pool or a cluster, also keep in their own records. */
  machineEvents: 20,
  ownerEvents: 100,
  /** The events in one reply, and those that it searches for words. */
  eventsListed: 1_000,
  eventsSearched: 5_000,
  /** One old or new value in an event, and all of them together. */
  eventValueLength: 2_000,
  eventChangesLength: 12_000,
  selectorTerms: 32,
  pageSize: 500,
  /** The files that a takeover keeps for new control-plane hosts, together. */
  hostFileBytes: 256 * 1024,
  joinSettingsBytes: 8 * 1024,
  /** How much of the end of a console is read, and how much of that a failed create keeps. */
  logBytes: 64 * 1024,
  keptLogLines: 40,
  keptLogLength: 4_096,
  /** Requests that wait, in one process, for the same machine, pool or cluster. */
  queuedRequests: 128,
  errorsShown: 20,
  /** One reply of a provider or a cluster, and the pages of one list. */
  replyBytes: 16 * 1024 * 1024,
  pages: 2_000,
  fileBytes: 16 * 1024 * 1024,
} as const;
