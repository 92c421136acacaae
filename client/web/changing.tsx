import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { parseDocuments, writeYaml } from '../../model/documents';
import type { Machine } from '../../model/machine';
import { manifestsIn, type SourcedManifest } from '../../model/manifests';
import type { Pool } from '../../model/pool';
import { messageOf } from '../../model/problem';
import { count } from '../../model/text';
import { applyAll } from '../apply';
import { unless } from '../http';
import { go } from './address';
import { consequences } from './deleting';
import { Dialog, useDesk } from './dialog';

const read = async (text: string): Promise<SourcedManifest[]> =>
  manifestsIn(parseDocuments(new TextEncoder().encode(text), 'Manifest'), 'Manifest');

function Editor({ text, onChange }: { text: string; onChange: (text: string) => void }): VNode {
  return (
    <textarea
      aria-label="Manifest"
      rows={16}
      spellcheck={false}
      value={text}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

export function ApplyDialog({ provider }: { provider: string }): VNode {
  const { client } = useDesk();
  const [text, setText] = useState(
    writeYaml({
      apiVersion: 'tenure/v1',
      kind: 'Machine',
      metadata: { name: 'example' },
      spec: { provider },
    }),
  );
  const act = async (): Promise<string> => {
    const lines: string[] = [];
    await applyAll(client, await read(text), { announce: (line) => lines.push(line) }).catch(
      (error: unknown) => {
        throw new Error([...lines, messageOf(error)].join('\n'));
      },
    );
    return lines.length > 3 ? `${lines.length} manifests applied.` : lines.join(', ');
  };
  return (
    <Dialog title="Apply a manifest" verb="Apply" act={act}>
      <p>Machines, pools and clusters, in YAML or JSON. All are checked before any is sent.</p>
      <Editor text={text} onChange={setText} />
    </Dialog>
  );
}

/** A spec never changes, so correcting one is a delete and a create. */
export function ReplaceDialog({ machine }: { machine: Machine }): VNode {
  const { client } = useDesk();
  const { name, uid, labels } = machine.metadata;
  const [text, setText] = useState('');
  useEffect(() => {
    // The event stream leaves its user data out.
    client.machines.get(name, { uid }).then(
      ({ apiVersion, kind, spec }) =>
        setText(writeYaml({ apiVersion, kind, metadata: { name, labels }, spec })),
      (error: unknown) => setText(`# ${messageOf(error)}`),
    );
  }, []);

  const act = async (): Promise<string> => {
    const [first, ...more] = await read(text);
    const { manifest } = first!;
    if (manifest.kind !== 'Machine' || more.length > 0) throw new Error('A replacement is one Machine.');
    // The only conflict to pass over is that the old machine still has the name.
    const check = client.machines.create(manifest, { dryRun: true });
    await (manifest.metadata.name === name ? unless(409, check) : check);
    await client.machines.delete(name, { uid });
    const { metadata } = await client.machines.create(manifest);
    go({ machine: metadata.name, uid: metadata.uid });
    return `${name} is being replaced.`;
  };
  return (
    <Dialog title={`Replace machine ${name}?`} verb="Delete and create" danger act={act}>
      <p>
        {consequences(machine)} Then this one is created. Correct what was wrong: it is checked before
        anything is deleted.
      </p>
      <Editor text={text} onChange={setText} />
    </Dialog>
  );
}

export function ScaleDialog({ pool: { metadata, spec } }: { pool: Pool }): VNode {
  const { client } = useDesk();
  const [typed, setTyped] = useState(String(spec.replicas));
  const change = typed === '' ? 0 : Number(typed) - spec.replicas;
  const act = (): Promise<string> =>
    client.pools.scale(metadata.name, Number(typed)).then(() => `${metadata.name} is scaled to ${typed}.`);
  return (
    <Dialog title={`Scale pool ${metadata.name}`} verb="Scale" danger={change < 0} act={act}>
      <label>
        Replicas{' '}
        <input
          type="number"
          min={0}
          required
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
      </label>
      <p>
        {change === 0
          ? 'Nothing changes.'
          : `${count(Math.abs(change), 'machine')} will be ${change > 0 ? 'created' : 'drained and destroyed'}.`}
      </p>
    </Dialog>
  );
}

export function ReleaseDialog({ machine: { metadata }, hook }: { machine: Machine; hook: string }): VNode {
  const { client } = useDesk();
  const act = (): Promise<string> =>
    client.machines.releaseHook(metadata.name, hook, metadata).then(() => `${hook} is released.`);
  return (
    <Dialog title={`Release the hook ${hook}?`} verb="Release" act={act}>
      <p>It no longer holds the teardown of {metadata.name}, whether or not its owner's work is done.</p>
    </Dialog>
  );
}
