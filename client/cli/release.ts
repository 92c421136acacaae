import { TenureError } from '../../model/problem';
import type { Host } from '../../model/provider/host';
import type { Tenure } from '../tenure';
import { print } from './output';
import { done, report } from './report';
import { parseOne, parseTarget } from './resources';

export interface ReleaseOptions {
  hook?: string;
  address?: string;
  uid?: string;
}

export async function release(
  tenure: Tenure,
  words: string[],
  { hook, address, uid }: ReleaseOptions,
): Promise<void> {
  const target = parseTarget(words, ['machine', 'host', 'addresspool']);
  if (target.kind === 'host') {
    if (hook || address) throw new TenureError(400, 'A host is released without --hook and --address.');
    return releaseHosts(tenure, target.names, uid);
  }
  const { kind, name } = parseOne(words, ['machine', 'addresspool']);
  if (kind === 'machine' && hook && !address) {
    await tenure.machines.releaseHook(name, hook, { uid });
    print(`machine/${name} hook ${hook} released`);
    report({ kind, name, outcome: 'released', hook });
  } else if (kind === 'addresspool' && address && !hook) {
    await tenure.addressPools.free(name, address, { uid });
    print(`addresspool/${name} address ${address} released`);
    report({ kind, name, outcome: 'released', address });
  } else throw new TenureError(400, 'Give a machine with --hook, or an address pool with --address.');
}

/** It checks all the hosts before it releases any. */
async function releaseHosts(tenure: Tenure, names: string[], uid: string | undefined): Promise<void> {
  if (names.length === 0) throw new TenureError(400, 'Name a host. List them: tenure get hosts');
  if (uid && names.length > 1) throw new TenureError(400, 'With --uid, name one host.');
  const all = await tenure.hosts.list();
  const hosts = names.map((name) => hostNamed(all, name));
  // A single host is left to the service, whose answer is newer than the list.
  const isSingle = hosts.length === 1;
  const busy = hosts.find(({ state }) => !['Free', 'Reserved', 'Kept'].includes(state));
  if (busy && !isSingle) {
    throw new TenureError(409, `The host ${busy.name} is ${busy.state}, so none was released.`);
  }
  for (const { provider, name, machine } of hosts) {
    const { state } = await tenure.hosts.release(provider, name, { uid: uid ?? machine?.uid });
    done('host', name, state === 'Kept' ? 'kept' : 'released', { provider });
  }
}

function hostNamed(all: Host[], given: string): Host {
  const [host, other] = all.filter(({ provider, name }) => [name, `${provider}/${name}`].includes(given));
  if (!host) throw new TenureError(404, `There is no host ${given}. List them: tenure get hosts`);
  if (!other) return host;
  throw new TenureError(
    400,
    `Several providers have a host ${given}. Name it with its provider, such as ${host.provider}/${given}.`,
  );
}
