// What a hypervisor must have for Tenure to make machines on it. Each check takes a reply of virsh.
import { parseXml, textAt } from '../xml/document';
import { Refusal, type Reply } from './virsh';

/** The kinds of pool whose volumes are files, which a copy-on-write disk and a console log have to be. */
const FILE_POOLS = ['dir', 'fs', 'netfs'];

/** Takes the output of `pool-dumpxml`, and returns the pool's folder on the hypervisor. */
export function poolFolder(pool: string, reply: Reply): string {
  const xml = parseXml(reply.text());
  const type = textAt(xml, 'pool', '@type') ?? '';
  if (FILE_POOLS.includes(type)) return textAt(xml, 'pool', 'target', 'path')!;
  throw new Refusal(
    `The storage pool ${pool} is of the type ${type}. Tenure needs one of ${FILE_POOLS.join(', ')}.`,
  );
}

/** Takes the output of `pool-info`. */
export function assertPoolRuns(pool: string, reply: Reply): void {
  if (reply.field('State') === 'running') return;
  throw new Refusal(`The storage pool ${pool} is not active. Start it: virsh pool-start ${pool}`);
}

/** Takes the output of `net-info`. */
export function assertNetworkRuns(network: string, reply: Reply): void {
  if (reply.field('Active') === 'yes') return;
  throw new Refusal(`The network ${network} is not active. Start it: virsh net-start ${network}`);
}

/**
 * Takes the output of `pool-info` or `net-info`. A domain starts with the hypervisor only if its pool and its network
 * do.
 */
export function autostartWarning(kind: 'pool' | 'net', name: string, reply: Reply): string[] {
  return reply.field('Autostart') === 'yes'
    ? []
    : [`machines stay off after a reboot until you run: virsh ${kind}-autostart ${name}`];
}
