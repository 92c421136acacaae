// What can be asked of a resource, besides reading, applying and deleting it. The API, the library, the CLI and the
// dashboard are built from these tables. The workflows and the library load this file, so it loads no schema.
import type { Caller } from '../access/caller';

export interface Operation {
  /** The least role that may ask for it. */
  role: Caller['role'];
  /** Its description in the OpenAPI document. */
  summary: string;
  /** By default, the operation `drain` of a Machine is `POST /machines/:name/drain`, with the ID `drainMachine`. */
  route?: { method?: 'GET' | 'PUT' | 'DELETE'; path?: string; id?: string };
}

/** An operation that needs no input, and so gets its route, its command and its button without more code. */
export interface Action<Status> extends Operation {
  /** Its description in `--help`. */
  help: string;
  /** What the resource is afterwards. */
  done: string;
  /** What the dashboard says before it asks. */
  effect?: string;
  /** Whether the dashboard has a button for it. */
  isOffered: (status: Status) => boolean;
}

export interface MaintenanceDefinition extends Action<{
  phase: string;
  maintenance?: { state: string; upgrade?: object };
}> {
  /** The machine's `status.maintenance.state` meanwhile. `MAINTENANCE_STEPS` has the steps of each state. */
  state: string;
  /** It evicts pods, and so takes `force`. */
  drains?: boolean;
  /** The method that the machine's provider must have. */
  capability?: 'reboot';
}

/** What `maintenance/<uid>` does to a Running machine. */
export const MAINTENANCE = {
  drain: {
    state: 'Draining',
    role: 'operator',
    drains: true,
    summary: "Cordon and drain a machine's Node, and suspend its healing until it is uncordoned",
    help: "cordon and drain a machine's Node, and suspend its healing until it is uncordoned",
    done: 'drained',
    effect: 'Its Node is cordoned and its pods are evicted. It is not healed until you uncordon it.',
    // A drain that is under way can be asked for again, with force.
    isOffered: ({ phase, maintenance }) =>
      phase === 'Running' && (maintenance?.state ?? 'Draining') === 'Draining',
  },
  uncordon: {
    state: 'Uncordoning',
    role: 'operator',
    summary: "End a machine's maintenance, and let its Node take pods again",
    help: "end a machine's maintenance, and let its Node take pods again",
    done: 'uncordoned',
    effect: 'Its Node takes pods again, and its pool heals it again.',
    isOffered: ({ maintenance }) => maintenance !== undefined,
  },
  reboot: {
    state: 'Rebooting',
    role: 'operator',
    drains: true,
    capability: 'reboot',
    summary: 'Drain a machine, reboot it, wait until it is Ready, and uncordon it',
    help: 'drain a machine, reboot it, and uncordon it once it is Ready again',
    done: 'rebooted',
    effect: 'It is drained, rebooted through its provider, and uncordoned once it is Ready again.',
    isOffered: ({ phase, maintenance }) => phase === 'Running' && maintenance?.state !== 'Upgrading',
  },
  upgrade: {
    state: 'Upgrading',
    role: 'operator',
    drains: true,
    summary: "Try a machine's upgrade in place again, which its pool has begun",
    help: "try a machine's upgrade in place again, which its pool has begun",
    done: 'upgraded',
    effect: "Its pool's install command and the upgrade run on it again. It is uncordoned if they succeed.",
    isOffered: ({ phase, maintenance }) => phase === 'Running' && maintenance?.upgrade !== undefined,
  },
} as const satisfies Record<string, MaintenanceDefinition>;
export type MaintenanceAction = keyof typeof MAINTENANCE;

export const maintenanceActions = (): [MaintenanceAction, MaintenanceDefinition][] => entriesOf(MAINTENANCE);

export interface RolloutDefinition extends Action<{ paused: boolean }> {
  /** Which of the pool's machines are replaced because of it. */
  replaces?: 'all' | 'outdated';
}

/** What steers a pool's rollout. `applyChange` says what each does to the pool's record. */
export const ROLLOUT = {
  restart: {
    role: 'operator',
    replaces: 'all',
    summary: "Replace all of a pool's machines, within its rollout's limits",
    help: 'replace every machine, within the limits of a rollout',
    done: 'restarted',
    isOffered: () => true,
  },
  reboot: {
    role: 'operator',
    summary: "Drain and reboot each of a pool's machines in turn, within maxUnavailable and its windows",
    help: 'drain and reboot every machine in turn, within maxUnavailable and the windows',
    done: 'rebooting',
    effect:
      'Each machine in turn is drained, rebooted and uncordoned, within maxUnavailable and the windows. It stops at a machine that does not come back.',
    isOffered: () => true,
  },
  pause: {
    role: 'operator',
    summary: "Stop a pool's rollout where it is",
    help: 'stop replacing machines that are outdated or old, and stop a rolling reboot',
    done: 'paused',
    effect:
      'It replaces no outdated or old machine, and its rolling reboot waits, until you resume it. It still heals and scales.',
    isOffered: ({ paused }) => !paused,
  },
  resume: {
    role: 'operator',
    replaces: 'outdated',
    summary: "Let a pool's rollout go on",
    help: 'go on replacing them',
    done: 'resumed',
    isOffered: ({ paused }) => paused,
  },
} as const satisfies Record<string, RolloutDefinition>;
export type RolloutAction = keyof typeof ROLLOUT;

export const rolloutActions = (): [RolloutAction, RolloutDefinition][] => entriesOf(ROLLOUT);

export const OPERATIONS = {
  Machine: {
    ...MAINTENANCE,
    release: {
      role: 'admin',
      summary: "Release a hook, so that it does not hold the machine's teardown",
      route: { method: 'DELETE', path: 'hooks/:hook', id: 'releaseHook' },
    },
  },
  Pool: {
    ...ROLLOUT,
    scale: { role: 'operator', summary: "Set a pool's replicas", route: { method: 'PUT' } },
    history: {
      role: 'read-only',
      summary: "List a pool's latest revisions, with the current one last",
      route: { method: 'GET', id: 'listPoolRevisions' },
    },
    undo: {
      role: 'operator',
      summary: 'Roll a pool back to its previous revision, or to the one with a number',
    },
  },
  Cluster: {
    kubeconfig: {
      role: 'admin',
      summary: 'Issue a short-lived kubeconfig for a managed cluster',
      route: { id: 'issueKubeconfig' },
    },
    snapshot: {
      role: 'admin',
      summary: 'Take an etcd snapshot of a cluster that Tenure has founded; its status shows the result',
      route: { path: 'snapshots' },
    },
    restore: {
      role: 'admin',
      summary:
        "Replace a managed cluster's control plane by one that starts from a snapshot, also if the Cluster has gone",
    },
    cancelRestore: {
      role: 'admin',
      summary: 'Cancel a restore that has not begun to destroy the old control plane',
      route: { method: 'DELETE', path: 'restore', id: 'cancelRestore' },
    },
  },
  AddressPool: {
    free: {
      role: 'admin',
      summary: 'Free an address that an abandoned or kept machine has left',
      route: { method: 'DELETE', path: 'leases/:address', id: 'freeAddress' },
    },
  },
} as const satisfies Record<string, Record<string, Operation>>;

export type OperationOf<Kind> = Kind extends keyof typeof OPERATIONS
  ? keyof (typeof OPERATIONS)[Kind] & string
  : never;

/** Returns an operation with the defaults of its route filled in. The path follows the resource's own. */
export function operationOf<Kind extends string>(
  kind: Kind,
  name: OperationOf<Kind>,
): Pick<Operation, 'role' | 'summary'> & { method: string; path: string; id: string } {
  const { role, summary, route } = (OPERATIONS as Record<string, Record<string, Operation>>)[kind]![name]!;
  return { role, summary, method: 'POST', path: name, id: `${name}${kind}`, ...route };
}

function entriesOf<Name extends string, Value>(table: Record<Name, Value>): [Name, Value][] {
  return Object.entries(table) as [Name, Value][];
}
