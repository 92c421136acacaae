// The routes of a kind of which each resource has a workflow that takes changes, as a pool and a cluster do.
import type { z } from 'zod';
import type { Demand } from '../../model/access/quota';
import { type Kind, KINDS, type Resources } from '../../model/kinds';
import { nounOf, wordOf } from '../../model/kinds/names';
import type { OwnerKind } from '../../model/kinds/owner';
import { applyChange, changeConflict, type OwnerChange } from '../../model/kinds/owner-changes';
import {
  type Identity,
  identityConflict,
  NO_UID,
  previewConflict,
  uidIn,
} from '../../model/manifests/assumptions';
import type { Metadata } from '../../model/manifests/metadata';
import { deletePreview, type Effects, type Preview, previewOf } from '../../model/manifests/preview';
import { resourceVersionOf } from '../../model/manifests/resource-version';
import type { OwnerRecord } from '../../model/stored/owners';
import { someOf } from '../../model/text';
import type { Store } from '../../store';
import { cascadeOf } from '../../store/cascade';
import type { OwnerStore } from '../../store/owners';
import type { Grant } from '../access';
import type { Backend } from '../backend';
import { assertProvidersCan } from '../backend/platforms';
import { assertNamedAsPath, found, refuseIf } from '../http/problems';
import type { Confinement } from '../http/route';
import {
  assumePools,
  createOnly,
  dryRun,
  dryRunOptions,
  flag,
  keep,
  maxDestroy,
  preconditions,
  writeQuery,
} from '../http/routing';
import type { AdmitOptions } from '../machines/admission';
import { presentOwner } from './present';
import { listing, newMetadata, type Serve, type Services } from './routes';

type AnyOwner = OwnerRecord<object, object>;
type Changed = Parameters<typeof applyChange>[0];
export type Put = Extract<OwnerChange, { action: 'put' }>;

/** Reads and changes the resources of one kind. */
export class Owners<Of extends Kind, Owner extends AnyOwner> {
  constructor(
    private readonly backend: Backend,
    readonly kind: Of,
    private readonly storeIn: (store: Store) => OwnerStore<Owner>,
  ) {}

  use<Result>(work: (owners: OwnerStore<Owner>) => Promise<Result>): Promise<Result> {
    return this.backend.use((store) => work(this.storeIn(store)));
  }

  label(name: string): string {
    return `${nounOf(this.kind)} ${name}`;
  }

  /** `uid` is that of the resource which a confined token was found to see. */
  async read(name: string, uid: string | undefined): Promise<Owner> {
    const record = await this.use((owners) => owners.read(name));
    return found(uid && record?.metadata.uid !== uid ? undefined : record, this.label(name));
  }

  async change(name: string, change: OwnerChange): Promise<Owner> {
    return found(await this.use((owners) => owners.change(name, change)), this.label(name));
  }

  present(record: Owner, status?: object): Resources[Of] {
    return presentOwner(this.kind, { ...record, status: { ...record.status, ...status } });
  }
}

/** What is particular to the kind. */
export interface OwnerRules<Of extends Kind, Owner, Spec> {
  manifest: z.ZodType<{ metadata: Pick<Metadata, 'name' | 'labels' | 'annotations'> & Identity; spec: Spec }>;
  touches: Record<'get' | 'put' | 'delete', Confinement>;
  /** Returns the token's view of those records that it sees, as far as `limit` of them. */
  show: (records: Owner[], grant: Grant, limit: number) => Promise<Resources[Of][]>;
  /** Refuses a manifest that cannot work here. Returns the record that it has if it is new. */
  admit(
    given: { metadata: Metadata; spec: Spec },
    existing: Owner | undefined,
    options: AdmitOptions,
  ): Promise<Owner>;
  /** Says what the manifest leaves to the workflow. */
  optionsFor?(spec: Spec): Pick<Put, 'keepReplicas'>;
  /** Refuses a change for a reason that the resource's own workflow cannot know. */
  checkChange?(existing: Owner, change: Put): Promise<void>;
  /** Makes a change as the workflow would. */
  apply?(record: Owner, change: Put, now: Date): void;
  /** What a change does to machines. `before` is undefined for a new resource. */
  effectsOf?(before: Owner | undefined, after: Owner): Promise<Partial<Effects>>;
  /** Set if the kind counts against quotas. It gets the record as the change would leave it. */
  demandOf?(after: Owner): Demand;
  /** Runs once a new resource exists, and may take it back. */
  onCreated?(record: Owner, grant: Grant): Promise<void>;
  warningsAbout?(record: Owner): Promise<string[] | undefined>;
}

export function ownerRoutes<Of extends Kind, Owner extends AnyOwner, Spec>(
  { backend, platforms }: Services,
  serve: Serve<Of>,
  owners: Owners<Of, Owner>,
  rules: OwnerRules<Of, Owner, Spec>,
): void {
  const { hasMachines } = KINDS[owners.kind];
  const kind = wordOf(owners.kind) as OwnerKind;

  serve(
    'list',
    listing(() => owners.use((store) => store.list()), rules.show),
  );

  serve('get', {
    touches: rules.touches.get,
    handle: async ({ params: { name }, grant, ownerUid }) =>
      found((await rules.show([await owners.read(name, ownerUid)], grant, 1))[0], owners.label(name)),
  });

  /** Makes the change to a copy, by the code that its workflow would run. */
  async function tryOut(existing: Owner | undefined, given: Owner, change: Put): Promise<[Owner, Preview]> {
    const after = existing ? structuredClone(existing) : given;
    if (existing) {
      refuseIf(changeConflict(kind, existing as Changed, change));
      if (rules.apply) rules.apply(after, change, new Date(backend.clock.now()));
      else applyChange(after as Changed, change, new Date(backend.clock.now()));
    }
    return [after, previewOf(existing, after, (await rules.effectsOf?.(existing, after)) ?? {})];
  }

  serve('put', {
    touches: rules.touches.put,
    query: writeQuery({ ...dryRunOptions, maxDestroy, createOnly, assumePools }),
    body: rules.manifest,
    async handle({ params: { name }, body, grant, ownerUid, query }) {
      const { dryRun, maxDestroy, createOnly, assumePools, ...assumptions } = query;
      assertNamedAsPath(body.metadata, name);
      const metadata = newMetadata(body.metadata, grant, backend.clock);
      const existing = await owners.use((store) => store.read(name));
      refuseIf(identityConflict(owners.label(name), body.metadata, existing?.metadata));
      const { resourceVersion } = body.metadata;
      const isBounded = createOnly || maxDestroy !== undefined;
      const isBound = isBounded || resourceVersion || uidIn(body.metadata);
      const options = {
        // The bounds are checked against what has just been read, so the workflow must find the same.
        ownerUid: ownerUid ?? (isBound ? (existing?.metadata.uid ?? NO_UID) : undefined),
        resourceVersion: resourceVersion ?? (isBounded && existing ? resourceVersionOf(existing) : undefined),
        ...rules.optionsFor?.(body.spec),
      };
      const admitting = { grant, assumePools: assumePools?.split(','), ...(dryRun && assumptions) };
      const record = await rules.admit({ metadata, spec: body.spec }, existing, admitting);
      const change = { action: 'put', metadata, spec: record.spec, ...options } as Put;
      if (existing) await rules.checkChange?.(existing, change);

      let demand: Demand | undefined;
      if (dryRun || isBounded || grant.quotas) {
        const [after, preview] = await tryOut(existing, record, change);
        refuseIf(previewConflict(owners.label(name), preview, query));
        demand = rules.demandOf?.(after);
        if (dryRun) {
          Object.assign(preview, demand && (await backend.quotas.preview(grant.quotas, demand)));
          return owners.present(after, { preview, ...(await warningsAbout(after)) });
        }
      }
      const put = (): Promise<Owner> => owners.use((store) => store.put(record, options));
      const accepted = await (demand ? backend.quotas.within(grant.quotas, demand, put) : put());
      if (accepted.metadata.uid === metadata.uid) await rules.onCreated?.(record, grant);
      return owners.present(accepted, await warningsAbout(accepted));
    },
  });

  async function warningsAbout(record: Owner): Promise<object | undefined> {
    const warnings = await rules.warningsAbout?.(record);
    return warnings && { warnings };
  }

  /** Refuses a delete that may not take the resource's machines with it, and counts them. */
  async function checkCascade(owner: Owner, keep: boolean | undefined): Promise<number> {
    const { machines, size, refusal, doomed } = await backend.use((store) =>
      cascadeOf(store, kind, owner as never),
    );
    refuseIf(!owner.deletion && refusal);
    if (!keep) return size;
    refuseIf(
      !owner.deletion &&
        doomed.length > 0 &&
        `It is too late to keep all of the ${owners.label(owner.metadata.name)}, because Tenure is already destroying ${someOf(doomed.sort())}. Ask again once that has ended.`,
    );
    const providers = machines.map(({ spec }) => spec.provider);
    await assertProvidersCan(platforms, providers, 'release');
    return size;
  }

  serve('delete', {
    ...(hasMachines && {
      summary: `Delete a ${kind} and all its machines; again, to resume teardowns that have failed`,
    }),
    touches: rules.touches.delete,
    query: writeQuery({ ...preconditions, maxDestroy, force: flag, abandon: flag, keep, dryRun }),
    async handle({ params: { name }, query: { dryRun, maxDestroy, ...options }, grant, ownerUid }) {
      const [label, owner] = [owners.label(name), await owners.read(name, ownerUid)];
      const { uid } = owner.metadata;
      if (options.uid && options.uid !== uid) found(undefined, `${label} with the UID ${options.uid}`);
      const change = { action: 'delete', ...options, uid, by: grant.name } as const;
      refuseIf(changeConflict(kind, owner as Changed, change));
      const size = hasMachines ? await checkCascade(owner, options.keep) : 0;
      const preview = deletePreview(size, options.keep || owner.deletion?.keep);
      refuseIf(previewConflict(label, preview, { maxDestroy }));
      return dryRun ? owners.present(owner, { preview }) : owners.present(await owners.change(name, change));
    },
  });
}
