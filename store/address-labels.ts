import { createHash, randomUUID } from 'node:crypto';
import type { Client } from '@temporalio/client';
import type { AddressPoolRecord } from '../model/addresses/leases';
import { canonicalJson } from '../model/difference';
import type { Metadata } from '../model/metadata';
import { releaseLabels } from '../workflows/messages/definitions';
import { workflowId } from '../workflows/messages/names';
import { describe, type ReusePolicy, startUnlessTaken, unlessMissing, wasTerminated } from './executions';

type Labels = Pick<Metadata, 'labels' | 'annotations'>;
type Labelled = Pick<AddressPoolRecord, 'metadata' | 'held'>;

const INLINE_BYTES = 1_024;

/**
 * Keeps large labels and annotations of address pools, each set in a workflow of its own. Together they could be several
 * times the 2 MiB that `address-pools` can pass to its next run.
 */
export class AddressLabelStore {
  private readonly cache = new Map<string, Labels>();

  constructor(private readonly client: Client) {}

  /** Returns the pool, or the request for one, as `address-pools` is to have it. */
  async takeOut<Pool extends Labelled>(pool: Pool): Promise<Pool> {
    const { labels, annotations = {} } = pool.metadata;
    const json = canonicalJson({ labels, annotations });
    if (Buffer.byteLength(json) <= INLINE_BYTES) return pool;
    const held = { id: randomUUID(), digest: createHash('sha256').update(json).digest('base64') };
    await this.start(held.id, { labels, annotations: pool.metadata.annotations }, 'ALLOW_DUPLICATE');
    return { ...pool, held, metadata: { ...pool.metadata, labels: {}, annotations: undefined } };
  }

  async putBack({ held, ...pool }: AddressPoolRecord): Promise<AddressPoolRecord> {
    if (!held) return pool;
    const labels = this.cache.get(held.id) ?? (await this.read(held.id));
    if (labels) this.cache.set(held.id, labels);
    return { ...pool, metadata: { ...pool.metadata, ...labels } };
  }

  /** Reading restarts a workflow that was terminated. One that has just been released is still readable. */
  async read(id: string): Promise<Labels | undefined> {
    const run = await describe(this.client, workflowId.addressLabels(id));
    const labels = run?.memo?.labels as Labels | undefined;
    if (run && labels && wasTerminated(run)) await this.start(id, labels, 'ALLOW_DUPLICATE_FAILED_ONLY');
    return labels;
  }

  async release(id: string): Promise<void> {
    await this.read(id);
    await unlessMissing(this.client.workflow.getHandle(workflowId.addressLabels(id)).signal(releaseLabels));
    this.cache.delete(id);
  }

  private start(id: string, labels: Labels, workflowIdReusePolicy: ReusePolicy): Promise<boolean> {
    return startUnlessTaken(this.client, 'addressPoolLabels', {
      workflowId: workflowId.addressLabels(id),
      workflowIdReusePolicy,
      memo: { labels },
      staticSummary: "Holds an address pool's labels and annotations",
    });
  }
}
