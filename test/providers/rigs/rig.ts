import type { FaultProxy, Reply, Request } from '../../support/fault-proxy';

/** A platform under test: how Tenure reaches it, and what its console and its failures can do. VMs go by their names. */
export interface Rig {
  proxy: FaultProxy;
  settings: { type: string; [setting: string]: unknown };
  /** Settings that lead to another account, where none of the VMs are. */
  elsewhere(): Promise<object>;
  secrets: Record<string, string>;
  /** A `spec.instance` that boots and gets an address. */
  fields: object;
  /** Fields that name something that does not exist, each with that name. */
  missing: [object, string][];
  throttled: Reply;
  refused: Reply;
  /** The reply to a list when there is nothing. */
  emptyList(request: Request): Reply | undefined;
  isCreate(request: Request, name: string): boolean;

  /** Every VM, disk and secret that exists for the name. */
  traces(name: string): Promise<string[]>;
  boots(name: string): Promise<number>;
  received(name: string): Promise<{ userData: string; labels: Record<string, string> }>;
  /** As the platform's cloud controller forms it. */
  providerId(name: string): Promise<string>;

  /** Returns the fields with which the VM never comes up. */
  neverUp(name: string): object;
  makeForeign(name: string): Promise<unknown>;
  stop(name: string): Promise<unknown>;
  remove(name: string): Promise<unknown>;
  /** Attaches a workload's volume as dangerously as the platform allows. Returns whether it still exists. */
  attachVolume(name: string): Promise<() => Promise<boolean>>;
  shutDownAfter(name: string, gate: Promise<void>): Promise<unknown>;
  /** Deletes are accepted and then come to nothing. Returns how many were tried, and how to end that. */
  failDeletes(name: string): Promise<{ tried(): number; end(): void }>;
  /** Adds to the VM's console, if the platform keeps one. */
  printToConsole?(name: string, text: string): Promise<unknown>;
  /** Reads deny the VM. Returns how often they have, and how to end that. */
  hide?(name: string): { denied(): number; end(): void };
  /** Creates make a disk, and then fail for good. */
  failAfterDisk?(name: string): void;
  close(): Promise<unknown>;
}

/** A fault that counts how often it strikes. */
export function counted(proxy: FaultProxy, ...[picks, fault]: Parameters<FaultProxy['always']>) {
  let count = 0;
  const end = proxy.always(picks, (pass, request) => {
    count++;
    return fault(pass, request);
  });
  return { tried: () => count, denied: () => count, end };
}
