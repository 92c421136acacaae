import { z } from 'zod';
import { placeOfClaim } from '../../model/access/scope';
import { hasGivenUpOrphan } from '../../model/machine/record';
import { name } from '../../model/manifests/fields';
import { messageOf, TenureError } from '../../model/problem';
import { isVacated } from '../../model/provider/claim';
import { type Host, host as hostSchema } from '../../model/provider/host';
import type { Claim } from '../../model/stored/providers';
import { hostIn } from '../access/scoped-view';
import type { Backend } from '../backend';
import type { Platforms } from '../backend/platforms';
import { found } from '../http/problems';
import { route } from '../http/route';
import { type Api, listOf, onlyUid, writeQuery } from '../http/routing';
import { presentHosts } from './present';

const host = hostSchema.meta({ id: 'Host' });

export function hostRoutes(api: Api, backend: Backend, platforms: Platforms): void {
  async function isGivenUp({ machine: { uid, name } }: Claim): Promise<boolean> {
    const machine = await backend.use(({ machines }) => machines.readByUid(uid, name));
    return machine !== undefined && hasGivenUpOrphan(machine);
  }

  /** A host has no platform on which a person could take its tags off. It may still be a node, so it is kept. */
  async function keep(claim: Claim): Promise<Host> {
    const { provider, host: name, machine } = claim;
    const { driver } = (await platforms.providers()).get(provider);
    await driver.release!(machine.uid, name).catch((error: unknown) => {
      throw new TenureError(502, `Cannot take Tenure's mark off the host ${name}: ${messageOf(error)}`);
    });
    return presentHosts(backend, [{ ...claim, stage: 'kept' }]).find(
      (each) => each.provider === provider && each.name === name,
    )!;
  }

  route(api, 'GET /hosts', {
    id: 'listHosts',
    summary: 'List the bare-metal hosts, and which machine has each',
    needs: ['read-only', 'ownView'],
    answer: listOf(host),
    async handle({ grant }) {
      const all = presentHosts(backend, await backend.use(({ claims }) => claims.list()));
      const own = await backend.machinesOf(grant);
      return { items: all.flatMap((each) => hostIn(grant, own, each) ?? []), continue: '' };
    },
  });

  route(api, 'POST /hosts/:provider/:name/release', {
    id: 'releaseHost',
    summary: 'Let any machine have a reserved or kept host, with the data that is on it',
    needs: ['admin', 'host'],
    params: z.object({ provider: name, name }),
    query: writeQuery({
      uid: onlyUid.describe('Refuse the request unless the last machine of the host has this UID.'),
    }),
    answer: host,
    refuses: [404, 409, 502],
    async handle({ params: { provider, name }, query: { uid }, grant }) {
      const label = `host ${provider}/${name}`;
      const claim = await backend.use(({ claims }) => claims.read(provider, name));
      const shown = presentHosts(backend, claim ? [claim] : []).find(
        (each) => each.provider === provider && each.name === name,
      );
      const { address, labels, state } = found(shown, label);
      const free = { provider, name, address, labels, state: 'Free', message: '' } as const;
      if (!claim || state === 'Free') return free;
      const isOrphan = state === 'Claimed' && (await isGivenUp(claim));
      if (!isVacated(claim) && !isOrphan) {
        throw new TenureError(
          409,
          `The ${label} is ${state}, by the machine ${claim.machine.name}. It can be released once that is deleted and the host is clean.`,
        );
      }
      const hasChanged = new TenureError(
        409,
        `The ${label} has had another machine since. Look at it again.`,
      );
      if (uid && uid !== claim.machine.uid) throw hasChanged;

      await backend.use(({ audit }) =>
        audit.recordOnce(
          {
            kind: 'host',
            name: `${provider}/${name}`,
            uid: claim.machine.uid,
            action: 'release',
            by: grant.name,
            reason: isOrphan
              ? `It is kept, because the machine ${claim.machine.name} did not finish adopting it.`
              : `It was ${state.toLowerCase()} after the machine ${claim.machine.name}.`,
          },
          // A kept host is released once more, and that is another event.
          { place: placeOfClaim(claim), key: isOrphan ? `keep ${label} ${claim.machine.uid}` : undefined },
        ),
      );
      if (isOrphan) return keep(claim);
      const released: Claim = { ...claim, stage: 'released' };
      if (!(await backend.use(({ claims }) => claims.replace(claim, released)))) throw hasChanged;
      return free;
    },
  });
}
