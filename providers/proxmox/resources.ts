// The lists that the cluster and its nodes keep.
import { z } from 'zod';
import { flag } from './cluster';

const guest = {
  vmid: z.coerce.number().default(0),
  name: z.string().optional(),
  status: z.string().default('unknown'),
  template: flag,
  lock: z.string().optional(),
  tags: z.coerce.string().optional(),
  maxmem: z.number().default(0),
};
/** The VMs of one node, as they are now. */
export const guests = z.array(z.object({ ...guest, uptime: z.number().default(0) }));

/** The nodes, storages and guests of the cluster. Their figures and states are up to ten seconds old. */
export const resources = z.array(
  z.object({
    ...guest,
    type: z.string(),
    node: z.string().default(''),
    hastate: z.string().optional(),
    pool: z.coerce.string().optional(),
    mem: z.number().default(0),
    storage: z.string().default(''),
    content: z.string().default(''),
    shared: flag,
    disk: z.number().default(0),
    maxdisk: z.number().default(0),
  }),
);
export type Resource = z.output<typeof resources>[number];

export const holds = ({ type, content }: Resource, kind: 'iso' | 'images'): boolean =>
  type === 'storage' && content.split(',').includes(kind);
