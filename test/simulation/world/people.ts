import type { Client } from '../../../client/client';
import type { Caller } from '../../../model/access/caller';
import type { Scope } from '../../../model/access/scope';
import { isServer } from '../../../model/machine/roles';
import type { MachineRecord } from '../../../model/stored/machine';

/** Somebody with a token. One without a role has a token that Tenure does not know. */
export interface Person extends Scope {
  name: string;
  role?: Caller['role'];
  quota?: { machines: number };
  token: string;
  tenure: Client;
}

/** A manifest as it was written, or as it was read with its UID and its version. */
export interface File {
  apiVersion: 'tenure/v1';
  kind: 'Machine' | 'Pool' | 'Cluster' | 'AddressPool';
  metadata: {
    name: string;
    uid?: string;
    resourceVersion?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- People also write what no schema allows.
  spec: any;
}

/** Those who use Tenure, and what they remember. */
export class People {
  /** The admin is the first. */
  readonly all: Person[] = [];
  /** Every manifest that was applied or read, oldest first. */
  readonly files: File[] = [];
  /** The names of the address pools that they know to exist. */
  readonly addressPools = new Set<string>();
  /** The names of the pools that somebody is about to repair. */
  readonly failingPools = new Set<string>();
  /** Somebody is working to end a pause. */
  isResuming = false;
  /** Their pools are this many times as large as the smallest fleets', which have up to five machines each. */
  poolFactor = 1;
  private stamps = 0;

  /** How much a machine counts. A large pool gets no more room and no more attention than a small one. */
  shareOf({ owner, spec }: MachineRecord) {
    return owner && !isServer(spec.roles) ? 1 / this.poolFactor : 1;
  }

  /** A number that nothing else has, so that an edit is always a change. */
  stamp() {
    return String(++this.stamps);
  }
}
