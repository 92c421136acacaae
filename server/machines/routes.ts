import { z } from 'zod';
import { uuidFrom } from '../../io/ids';
import { machineDemand } from '../../model/access/quota';
import { includes, placeOfMachine } from '../../model/access/scope';
import { machineDeleteConflict } from '../../model/machine/changes';
import { nameConflict } from '../../model/machine/names';
import { PHASES } from '../../model/machine/phases';
import { isKept, newRecord } from '../../model/machine/record';
import { type Machine, machine as machineSchema, machineManifest } from '../../model/machine/schema';
import { fixedDifferences } from '../../model/machine/settings';
import { unreadableMachine, whyUnlisted } from '../../model/machine/unreadable';
import { identityConflict } from '../../model/manifests/assumptions';
import { manifestDifferences } from '../../model/manifests/difference';
import { name, oneOf, uid } from '../../model/manifests/fields';
import { deletePreview, previewOf } from '../../model/manifests/preview';
import { parseSelector } from '../../model/manifests/selector';
import { POOL_LABEL } from '../../model/pool/members';
import { TenureError } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import { assertProvidersCan } from '../backend/platforms';
import { assertMayLeaveControlPlane } from '../clusters/protection';
import { found, machineLabel, refuseIf } from '../http/problems';
import { route } from '../http/route';
import {
  dryRun,
  dryRunOptions,
  flag,
  keep,
  listOf,
  pageQuery,
  query,
  resourceVersion,
  writeQuery,
} from '../http/routing';
import { presentMachine } from '../kinds/present';
import { newMetadata, type Services, serving } from '../kinds/routes';
import { admitMachine, refuseIfClusterCloses } from './admission';
import { adoptionRoutes, asPoolMember } from './adoptions';
import { machineChangeRoutes } from './changes';
import { logRoutes } from './logs';
import { claimOrphan, orphanedUid } from './orphans';
import { untilPoolHasShrunk } from './shrink';

const machine = machineSchema.meta({ id: 'Machine' });

export function machineRoutes(services: Services): void {
  const { api, backend, platforms } = services;
  const serve = serving(api, 'Machine', machine);
  const present = (record: MachineRecord): Machine => presentMachine(backend, record);

  route(api, 'POST /machines', {
    id: 'createMachine',
    summary: 'Create or adopt a machine, or queue it behind a holder of its name that is being deleted',
    needs: ['admin', 'newMachine'],
    hasDryRun: true,
    headers: z.looseObject({ 'idempotency-key': z.string().min(1).max(255).optional() }),
    query: query(dryRunOptions),
    body: machineManifest,
    status: 202,
    answer: machine,
    refuses: [409, 413],
    async handle({ body: { metadata, spec }, headers, grant, query: { dryRun, ...assumptions } }, reply) {
      refuseIf(identityConflict(`machine ${metadata.name}`, metadata, undefined));
      const key = headers['idempotency-key'] as string | undefined;
      // The UID is derived from the key, so that a repeated request finds its own machine.
      const asked = newRecord(
        newMetadata(metadata, grant, backend.clock, key && uuidFrom(`${metadata.name}\n${key}`)),
        spec,
      );
      const orphan = await orphanedUid(backend, platforms, asked);
      asked.metadata.uid = orphan ?? asked.metadata.uid;
      const record = spec.adopt?.pool ? await asPoolMember(backend, asked, spec.adopt.pool) : asked;
      if (orphan) record.footprint.wasOrphan = true;
      const accept = async (): Promise<MachineRecord> => {
        await admitMachine(backend, { name: metadata.name, spec }, 'spec', {
          grant,
          ...(dryRun && assumptions),
        });
        if (spec.adopt) await assertProvidersCan(platforms, [spec.provider], 'adopt');
        // An apply tells by this refusal that it has to edit the machine, which no quota keeps it from.
        if (dryRun || grant.quotas) {
          const holders = await backend.use(({ machines }) => machines.holders(metadata.name));
          refuseIf(
            nameConflict(
              dryRun ? holders : holders.filter((each) => each.metadata.uid !== record.metadata.uid),
            ),
          );
        }
        if (dryRun) {
          const preview = previewOf(undefined, record, spec.adopt ? { edit: 1 } : { create: 1 });
          Object.assign(preview, await backend.quotas.preview(grant.quotas, machineDemand(record)));
          return { ...record, status: { ...record.status, preview } };
        }
        const created = await backend.quotas.within(grant.quotas, machineDemand(record), async () => {
          if (orphan) await claimOrphan(backend, record);
          return backend.use(({ machines }) => machines.create(record));
        });
        const request = { uid: created.metadata.uid, withCluster: true, by: `cluster/${spec.cluster}` };
        await refuseIfClusterCloses(backend, spec.cluster, () =>
          backend.use(({ machines }) => machines.delete(metadata.name, request)),
        );
        return created;
      };
      const earlier = key
        ? await backend.use(({ machines }) => machines.read(metadata.name, record.metadata.uid))
        : undefined;
      refuseIf(
        earlier && !includes(grant, placeOfMachine(earlier.spec)) && 'This Idempotency-Key was used before.',
      );
      const accepted = earlier ?? (await accept());
      // The machine's settings may have been edited since the first request.
      const changed = accepted.generation
        ? fixedDifferences(accepted.spec, spec, 'spec')
        : manifestDifferences(accepted, record);
      refuseIf(
        changed.length > 0 && `This Idempotency-Key was used before, with another ${changed.join(', ')}.`,
      );
      reply.header('location', `/v1/machines/${metadata.name}?uid=${accepted.metadata.uid}`);
      return present(accepted);
    },
  });

  serve('list', {
    summary: 'List machines; may lag a moment behind a single read',
    touches: 'ownView',
    query: query({
      phase: oneOf(...PHASES).optional(),
      provider: name.optional(),
      pool: name.optional(),
      cluster: name.optional(),
      ...pageQuery,
      partial: flag.describe(
        'Name the machines that cannot be read in unreadable, instead of failing with 503.',
      ),
    }),
    answer: listOf(machine).extend({ unreadable: z.array(unreadableMachine).optional() }),
    async handle({ query: { pool, labelSelector, limit, partial, continue: position, ...filter }, grant }) {
      const labels = [...parseSelector(labelSelector), ...parseSelector(pool ? `${POOL_LABEL}=${pool}` : '')];
      const page = await backend.use(({ lists }) =>
        lists.page({ ...filter, labels, scope: grant }, limit, position),
      );
      const { records, unreadable } = page;
      if (unreadable[0] && !partial) throw new TenureError(503, whyUnlisted(unreadable[0]));
      return { items: records.map(present), continue: page.continue, ...(partial && { unreadable }) };
    },
  });

  serve('get', {
    summary: "Read the name's newest machine, or the one with a UID, also when that is Deleted",
    touches: 'machine',
    query: query({ uid: uid.optional() }),
    handle: async ({ params, query }) => present(await backend.machine(params.name, query.uid)),
  });

  route(api, 'GET /machines/:name/holders', {
    id: 'listHolders',
    summary: 'List who waits for the name, who holds it, and the last five who held it; newest first',
    needs: ['read-only', 'ownView'],
    answer: listOf(machine),
    async handle({ params: { name }, grant }) {
      const [open, former] = await backend.use(({ machines }) =>
        Promise.all([machines.holders(name), machines.formerHolders(name)]),
      );
      const records = new Map([...open.reverse(), ...former].map((record) => [record.metadata.uid, record]));
      return {
        items: [...records.values()].filter(({ spec }) => includes(grant, placeOfMachine(spec))).map(present),
        continue: '',
      };
    },
  });

  serve('delete', {
    summary: "Delete the name's newest machine, or the one with a UID, in any phase",
    touches: 'machineChange',
    query: writeQuery({
      uid: uid.optional(),
      resourceVersion,
      force: flag,
      abandon: flag,
      keep,
      dryRun,
      shrink: flag.describe("Also lower the replicas of the machine's pool by one."),
    }),
    async handle({ params, query: { dryRun, ...query }, grant }) {
      const before = found(
        await backend.useAtOnce(({ machines }) => machines.read(params.name, query.uid)),
        machineLabel(params.name, query.uid),
      );
      const duringPause = (await backend.useAtOnce(({ pause }) => pause.current())) && true;
      const request = { ...query, uid: before.metadata.uid, by: grant.name, duringPause };
      const isDeleted = before.status.phase === 'Deleted';
      if (!isDeleted) refuseIf(machineDeleteConflict(before, request));
      await assertMayLeaveControlPlane(backend, platforms, before, query.keep);
      if (query.keep) await assertProvidersCan(platforms, [before.spec.provider], 'release');
      if (dryRun) {
        const preview = deletePreview(Number(!isDeleted), query.keep || isKept(before));
        return present({ ...before, status: { ...before.status, preview } });
      }
      // Reading a terminated pool starts it again, so that it hears of the shrink.
      if (query.shrink && before.owner) await backend.use(({ pools }) => pools.read(before.owner!.name));
      const record = await backend.useAtOnce(({ machines }) => machines.delete(params.name, request));
      if (record?.owner && query.shrink) await untilPoolHasShrunk(backend, record);
      return present(found(record, machineLabel(params.name, query.uid)));
    },
  });

  machineChangeRoutes(services, serve);
  logRoutes(api, backend, platforms);
  adoptionRoutes(api, backend, platforms);
}
