import type { VNode } from 'preact';
import { labelOf } from '../../model/manifests';
import type { FieldChange } from '../../model/manifests/difference';
import type { Effects } from '../../model/manifests/preview';
import { count } from '../../model/text';
import type { Checked } from '../apply';
import { usePage } from './dialog';
import { inLocalTime } from './parts';

const valueOf = (value: unknown): string => (value === undefined ? 'unset' : JSON.stringify(value));

/** Each field with its old and its new value. A change to user data has neither, because that may hold secrets. */
export function Changes({ changes }: { changes: FieldChange[] }): VNode {
  return (
    <ul class="changes">
      {changes.map(({ path, from, to }) => (
        <li key={path}>
          <code>{path}</code>:{' '}
          {from === undefined && to === undefined ? (
            'changed'
          ) : (
            <>
              <del>{valueOf(from)}</del> → <ins>{valueOf(to)}</ins>
            </>
          )}
        </li>
      ))}
    </ul>
  );
}

export function totalOf(checked: Checked[]): Effects {
  const sum = (effect: 'create' | 'edit' | 'destroy'): number =>
    checked.reduce((total, { preview }) => total + (preview?.[effect] ?? 0), 0);
  return { create: sum('create'), edit: sum('edit'), destroy: sum('destroy') };
}

function effectsOf({ create, edit, destroy }: Effects): string {
  const sentences = [
    destroy > 0
      ? `${count(destroy, 'machine')} will be drained and destroyed${create > 0 ? `, and ${create} created` : ''}.`
      : create > 0 && `${count(create, 'machine')} will be created.`,
    edit > 0 && `${count(edit, 'machine')} will be changed in place.`,
  ];
  return sentences.filter(Boolean).join(' ');
}

const OUTCOMES = {
  created: 'is new.',
  configured: 'exists, and changes.',
  unchanged: 'is unchanged.',
  deleted: 'is deleted.',
};

/** What an apply would do to each resource, and to the machines in all. */
export function ApplyPreview({ checked, note }: { checked: Checked[]; note?: string }): VNode {
  const { fleet } = usePage();
  const total = totalOf(checked);
  const isPaused = ({ source: { manifest } }: Checked): boolean =>
    manifest.kind === 'Pool' &&
    fleet!.pool.some(({ metadata, status }) => metadata.name === manifest.metadata.name && status.paused);
  return (
    <section class={`callout ${total.destroy > 0 ? 'bad' : 'busy'}`} aria-label="Preview" aria-live="polite">
      <h3>{effectsOf(total) || 'No machine is created, changed or destroyed.'}</h3>
      {note && <p>{note}</p>}
      {checked.map((each) => {
        const { source, preview } = each;
        return (
          <div key={labelOf(source.manifest)}>
            <p>
              <strong>{labelOf(source.manifest)}</strong>{' '}
              {preview
                ? OUTCOMES[preview.outcome]
                : `is skipped, because pool/${source.pool} makes its machines.`}{' '}
              {preview && checked.length > 1 && source.manifest.kind !== 'Machine' && effectsOf(preview)}
              {preview?.outcome === 'configured' &&
                isPaused(each) &&
                ' It is paused, so a rollout begins only when it is resumed.'}
              {preview?.waitsUntil &&
                inLocalTime(
                  ` Its machines are replaced in the maintenance window that opens at ${preview.waitsUntil}.`,
                )}
            </p>
            {preview?.changes[0] && <Changes changes={preview.changes} />}
          </div>
        );
      })}
    </section>
  );
}
