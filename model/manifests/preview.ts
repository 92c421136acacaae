// What a dry run says that its request would do.
import { z } from 'zod';
import { quotaDemand } from '../access/quota-schema';
import { count } from '../text';
import { manifestChanges } from './difference';
import { timestamp } from './fields';

export const preview = z
  .object({
    outcome: z.enum(['created', 'configured', 'unchanged', 'deleted']),
    changes: z
      .array(z.object({ path: z.string(), from: z.unknown().optional(), to: z.unknown().optional() }))
      .describe('The fields that change. User data is named, but never quoted.'),
    create: z.int().describe('How many machines would be created.'),
    edit: z.int().describe('How many machines would be changed in place.'),
    destroy: z.int().describe('How many machines would be destroyed.'),
    waitsUntil: timestamp
      .optional()
      .describe('Set if no machine would be replaced before the maintenance window that opens then.'),
    quotas: z.array(quotaDemand).optional().describe("What it would take of each of the caller's quotas."),
  })
  .describe('Set only in the answer to a dry run.');
export type Preview = z.output<typeof preview>;

export type Effects = Pick<Preview, 'create' | 'edit' | 'destroy' | 'waitsUntil'>;
export const NO_EFFECTS: Effects = { create: 0, edit: 0, destroy: 0 };

type Written = Parameters<typeof manifestChanges>[0];

/** `before` is undefined for a resource that does not exist yet. */
export function previewOf(before: Written | undefined, after: Written, effects: Partial<Effects>): Preview {
  const changes = (before ? manifestChanges(before, after) : []).map((change) =>
    // A zone or a fallback that is added or removed is quoted whole, so its user data would be too.
    /^spec\.(\w+(\[\d+\])?\.)?userData$/.test(change.path) || JSON.stringify(change).includes('"userData":')
      ? { path: change.path }
      : change,
  );
  if (before && changes.length === 0) return { outcome: 'unchanged', changes, ...NO_EFFECTS };
  return { outcome: before ? 'configured' : 'created', changes, ...NO_EFFECTS, ...effects };
}

/** The preview of a delete that ends this many machines. A machine that is kept only loses Tenure's marks. */
export function deletePreview(machines: number, isKept = false): Preview {
  return { outcome: 'deleted', changes: [], ...NO_EFFECTS, [isKept ? 'edit' : 'destroy']: machines };
}

export function effectsSentence({ create, edit, destroy, waitsUntil }: Effects): string {
  const wait = waitsUntil ? `; replacements wait for the maintenance window that opens at ${waitsUntil}` : '';
  return `${count(create, 'machine')} created, ${edit} changed in place, ${destroy} destroyed${wait}`;
}
