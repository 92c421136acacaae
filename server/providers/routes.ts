import { z } from 'zod';
import { includes, placeOnProvider, type Scope } from '../../model/access/scope';
import { optionsSentence } from '../../model/machine/deletion';
import { asOwner } from '../../model/machine/record';
import { madeAgain } from '../../model/manifests/assumptions';
import { name } from '../../model/manifests/fields';
import { type Orphan, orphan as orphanSchema, providerStatus } from '../../model/provider/schema';
import type { ProviderReport } from '../../model/stored/providers';
import { providerIn } from '../access/scoped-view';
import type { Backend } from '../backend';
import { found, refuseIf } from '../http/problems';
import { route } from '../http/route';
import { type Api, flag, listOf, onlyUid, writeQuery } from '../http/routing';
import { presentProviders } from './present';

const orphan = orphanSchema.meta({ id: 'Orphan' });

export function providerRoutes(api: Api, backend: Backend): void {
  const { providers } = backend;
  const reports = (): Promise<ProviderReport[]> =>
    backend.use(({ watchers }) => watchers.reports([...providers.keys()]));
  const orphansIn = async (scope: Scope): Promise<Orphan[]> =>
    (await reports())
      .filter(({ name }) => includes(scope, placeOnProvider(name)))
      .flatMap(({ orphans }) => orphans);

  route(api, 'GET /providers', {
    id: 'listProviders',
    summary: 'List the providers, as their watchers last saw them',
    needs: ['read-only', 'ownView'],
    answer: listOf(providerStatus.meta({ id: 'Provider' })),
    async handle({ grant }) {
      const [all, own] = [presentProviders(backend, await reports()), await backend.machinesOf(grant)];
      return { items: all.flatMap((each) => providerIn(grant, own, each) ?? []), continue: '' };
    },
  });

  route(api, 'GET /orphans', {
    id: 'listOrphans',
    summary: "List the instances that have this installation's tag and no machine",
    needs: ['read-only', 'ownView'],
    answer: listOf(orphan),
    handle: async ({ grant }) => ({ items: await orphansIn(grant), continue: '' }),
  });

  route(api, 'DELETE /orphans/:provider/:instanceId', {
    id: 'deleteOrphan',
    summary: 'Drain and destroy an instance that is listed as an orphan',
    needs: ['admin', 'orphan'],
    query: writeQuery({ uid: onlyUid, force: flag, abandon: flag }),
    params: z.object({ provider: name, instanceId: z.string() }),
    status: 202,
    answer: orphan,
    refuses: [404, 409],
    async handle({ params: { provider, instanceId }, query: { uid, ...query }, grant }) {
      const listed = await orphansIn(grant);
      const target = found(
        listed.find((each) => each.provider === provider && each.instanceId === instanceId),
        `orphan ${provider}/${instanceId}`,
      );
      refuseIf(uid && uid !== target.uid && madeAgain(`orphan ${provider}/${instanceId}`));
      const event = {
        kind: 'orphan',
        name: `${provider}/${instanceId}`,
        uid: target.uid,
        by: grant.name,
      } as const;
      await backend.use(async ({ audit, watchers, machines, pause }) => {
        // The list of orphans is as old as the provider's last sync.
        const machine = asOwner(await machines.readByUid(target.uid, target.name));
        refuseIf(
          machine?.spec.adopt?.instanceId === instanceId &&
            machine.status.phase !== 'Deleted' &&
            `The instance ${instanceId} is no orphan now: the machine ${machine.metadata.name} has adopted it.`,
        );
        await audit.record({ ...event, action: 'delete', reason: optionsSentence(query) });
        const scope = (await watchers.report(provider))?.orphanScope;
        await watchers.deleteOrphan(
          { ...target, ...query, by: grant.name, scope },
          Boolean(await pause.current()),
        );
      });
      return target;
    },
  });
}
