import { z } from 'zod';
import { orphan, providerStatus } from '../provider/schema';

/** Whose data a host may hold: one cluster's, or that of machines without a cluster. */
const tenant = z.object({
  /** The ID tells a cluster from an earlier one of its name. It is the one that the machine's copy of its Cluster has. */
  cluster: z.object({ name: z.string(), id: z.string() }).optional(),
});
export type Tenant = z.output<typeof tenant>;

/**
 * The record that one machine has one host. It outlives the machine in three stages:
 * - `reserved`: the host is clean, but has its tenant's volumes and snapshots, so only that tenant gets it.
 * - `kept`: Tenure has let go of it as it was, so no new machine gets it.
 * - `released`: a person has given it to whoever asks next.
 */
export const claim = z.object({
  provider: z.string(),
  host: z.string(),
  machine: z.object({ name: z.string(), uid: z.string() }),
  stage: z.enum([
    'claimed',
    'joining',
    'joined',
    'failed',
    'cleaning',
    'quarantined',
    'reserved',
    'kept',
    'released',
  ]),
  message: z.string(),
  /** A claim of an earlier release has none. */
  tenant: tenant.optional(),
});
export type Claim = z.output<typeof claim>;

/** The result of the latest sync of a provider's watcher. */
export const providerReport = providerStatus.extend({
  orphans: z.array(orphan),
  /**
   * The addresses of those orphans whose addresses are known, by instance ID. Only a provider that takes static addresses
   * has it, from its first answer on.
   */
  orphanAddresses: z.record(z.string(), z.array(z.string())).optional(),
  /** The provider's account in which the orphans were listed, if there are any. */
  orphanScope: z.string().optional(),
  /**
   * The address pools' addresses that its instances have without a lease, by each account that its credentials have
   * opened. It is missing if there are none.
   */
  unleasedAddresses: z.record(z.string(), z.array(z.string())).optional(),
});
export type ProviderReport = z.output<typeof providerReport>;

/** Returns nothing unless the provider has ever answered. A report of an earlier release shows that only by its state. */
export const orphanAddressesIn = (report: ProviderReport | undefined): ProviderReport['orphanAddresses'] =>
  report?.orphanAddresses ?? (report?.state === 'Ready' ? {} : undefined);
