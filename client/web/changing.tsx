import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Cluster } from '../../model/cluster';
import { parseDocuments, writeYaml } from '../../model/documents';
import type { Machine } from '../../model/machine';
import { labelOf, manifestsIn, type SourcedManifest } from '../../model/manifests';
import type { Pool } from '../../model/pool/schema';
import { messageOf } from '../../model/problem';
import { count, someOf } from '../../model/text';
import { applyAll, checkAll, type Checked } from '../apply';
import { unless } from '../http';
import { go } from './address';
import { assertAsShown, consequences, readAgain, useCurrent } from './deleting';
import { Dialog, usePage } from './dialog';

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

/** Returns a sentence if the manifest changes a resource that exists. */
function changeBy({ source: { manifest }, preview }: Checked): string[] {
  if (preview?.outcome !== 'configured') return [];
  const { changes, create, edit, destroy } = preview;
  const sentences = [
    `${labelOf(manifest)} exists, and this changes its ${someOf(changes.map(({ path }) => path))}.`,
    create + destroy > 0 &&
      `${count(destroy, 'machine')} will be drained and destroyed, and ${create} created.`,
    edit > 0 && `${count(edit, 'machine')} will be changed in place.`,
  ];
  return [sentences.filter(Boolean).join(' ')];
}

export function ApplyDialog({ provider }: { provider: string }): VNode {
  const example = {
    apiVersion: 'tenure/v1',
    kind: 'Machine',
    metadata: { name: 'example' },
    spec: { provider },
  };
  return <ManifestDialog title="Apply a manifest" initial={writeYaml(example)} />;
}

/** The resource is read again, because the event stream leaves out user data. */
export function EditDialog({ target }: { target: Machine | Pool | Cluster }): VNode {
  const { client } = usePage();
  const [text, setText] = useState('');
  useEffect(() => {
    readAgain(client, target).then(
      ({ apiVersion, kind, metadata: { name, uid, labels, annotations, resourceVersion }, spec }) =>
        setText(
          writeYaml({
            apiVersion,
            kind,
            metadata: { name, uid, labels, annotations, resourceVersion },
            spec,
          }),
        ),
      (error: unknown) => setText(`# ${messageOf(error)}`),
    );
  }, []);
  return text ? (
    <ManifestDialog title={`Edit ${target.kind.toLowerCase()} ${target.metadata.name}`} initial={text} />
  ) : (
    <></>
  );
}

function ManifestDialog({ title, initial }: { title: string; initial: string }): VNode {
  const { client } = usePage();
  const [text, setText] = useState(initial);
  const [changes, setChanges] = useState<string[]>([]);
  const act = async (): Promise<string | undefined> => {
    const manifests = await read(text);

    // An existing resource is changed only after the user has seen a preview of exactly this change.
    const now = (await checkAll(client, manifests)).flatMap(changeBy);
    if (now.join() !== changes.join() && now.length > 0) return void setChanges(now);

    const lines: string[] = [];
    await applyAll(client, manifests, { announce: (line) => lines.push(line) }).catch((error: unknown) => {
      throw new Error([...lines, messageOf(error)].join('\n'));
    });
    const applied = lines.filter((line) => / (created|configured)$/.test(line)).length;
    return lines.length > 3
      ? `${count(applied, 'manifest')} applied, ${lines.length - applied} unchanged.`
      : lines.join(', ');
  };
  const edit = (typed: string): void => {
    setText(typed);
    setChanges([]);
  };
  return (
    <Dialog
      title={title}
      verb={changes.length > 0 ? 'Apply these changes' : 'Apply'}
      danger={changes.length > 0}
      edited={text !== initial}
      act={act}
    >
      <p>Machines, pools and clusters, in YAML or JSON. All are checked before any is sent.</p>
      <Editor text={text} onChange={edit} />
      {changes.length > 0 && (
        <p class="callout warn lines" role="alert">
          {changes.join('\n')}
        </p>
      )}
    </Dialog>
  );
}

/** What a machine is made from never changes, so correcting that means deleting the machine and creating another. */
export function ReplaceDialog({ machine: opened }: { machine: Machine }): VNode {
  const { client } = usePage();
  const machine = useCurrent(opened);
  const [edited, setEdited] = useState(false);
  const deleted = useRef(false);
  // With this key, a create whose answer was lost finds its own machine when it is sent again.
  const [idempotencyKey] = useState(() => crypto.getRandomValues(new Uint32Array(4)).join());
  const { name, uid, labels, annotations } = machine.metadata;
  const [text, setText] = useState('');
  useEffect(() => {
    // The machine is read again, because the event stream leaves out user data.
    client.machines.get(name, { uid }).then(
      ({ apiVersion, kind, spec }) =>
        setText(writeYaml({ apiVersion, kind, metadata: { name, labels, annotations }, spec })),
      (error: unknown) => setText(`# ${messageOf(error)}`),
    );
  }, []);

  const act = async (): Promise<string> => {
    const [first, ...more] = await read(text);
    const { manifest } = first!;
    if (manifest.kind !== 'Machine' || more.length > 0) throw new Error('A replacement is one Machine.');
    // The dry run may report one conflict that does not matter: the old machine still has the name.
    const check = client.machines.create(manifest, { dryRun: true });
    await (manifest.metadata.name === name ? unless(409, check) : check);
    if (!deleted.current) await assertAsShown(client, machine);
    await client.machines.delete(name, { uid });
    deleted.current = true;
    const { metadata } = await client.machines
      .create(manifest, { idempotencyKey })
      .catch((error: unknown) => {
        throw new Error(
          `The old ${name} is being deleted, and its replacement may not have been created. Keep this dialog open, and press Delete and create again.\n${messageOf(error)}`,
        );
      });
    go({ machine: metadata.name, uid: metadata.uid });
    return `${name} is being replaced.`;
  };
  return (
    <Dialog
      title={`Replace machine ${name}?`}
      verb="Delete and create"
      danger
      edited={edited || deleted.current}
      act={act}
    >
      <p>
        {consequences(machine)} Then this one is created. Correct what was wrong: it is checked before
        anything is deleted.
      </p>
      <Editor
        text={text}
        onChange={(typed) => {
          setText(typed);
          setEdited(true);
        }}
      />
    </Dialog>
  );
}

export function ScaleDialog({ pool }: { pool: Pool }): VNode {
  const { client } = usePage();
  const { metadata, spec } = useCurrent(pool);
  const [typed, setTyped] = useState(String(spec.replicas));
  const isValid = /^\d+$/.test(typed);
  const change = isValid ? Number(typed) - spec.replicas : 0;
  const act = (): Promise<string> =>
    client.pools
      .scale(metadata.name, Number(typed), metadata)
      .then(() => `${metadata.name} is scaled to ${typed}.`);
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
        It has {count(spec.replicas, 'replica')} now.{' '}
        {!isValid
          ? 'Give a whole number.'
          : change === 0
            ? 'Nothing changes.'
            : `${count(Math.abs(change), 'machine')} will be ${change > 0 ? 'created' : 'drained and destroyed'}.`}
      </p>
    </Dialog>
  );
}

export function ReleaseDialog({ machine: { metadata }, hook }: { machine: Machine; hook: string }): VNode {
  const { client } = usePage();
  const act = (): Promise<string> =>
    client.machines.releaseHook(metadata.name, hook, metadata).then(() => `${hook} is released.`);
  return (
    <Dialog title={`Release the hook ${hook}?`} verb="Release" act={act}>
      <p>It no longer holds the teardown of {metadata.name}, whether or not its owner's work is done.</p>
    </Dialog>
  );
}
