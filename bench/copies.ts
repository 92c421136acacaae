// A large fleet of copies of one real machine. To import it is much quicker than to create it.
import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Machine } from '../client';
import type { Records } from '../model/installation/export';
import { loadConfig } from '../workers/config';
import { ownKeys } from '../workers/keyring';
import { pack, unpack } from '../workers/moving/archive';
import { RECORDS } from '../workers/moving/transfer';
import type { World } from './rig';

/** Each copy is this much older than the one before it. */
export const AGE_STEP_MS = 1_000;

/**
 * Exports the machine that `makeOriginal` brings up, and adds copies of its record and of its VM. If it is a pool's,
 * they are too. Returns the file.
 */
export async function exportOfSize(
  { site, one }: World,
  size: number,
  makeOriginal: () => Promise<Machine>,
): Promise<string> {
  const [file, folder] = [join(site.dir, 'fleet.export'), join(site.dir, 'fleet')];
  site.embeds = true;
  await site.start();
  const { metadata, status } = await makeOriginal();
  await site.cli('export', file);
  mkdirSync(folder);
  const config = await loadConfig(join(site.dir, 'tenure.yaml'));
  const manifest = await unpack(config, { file }, folder, 'export');
  const records = JSON.parse(readFileSync(join(folder, RECORDS), 'utf8')) as Records;
  const record = JSON.stringify(records.names[0]);
  const template = String(one.calls.find(({ method }) => method === 'one.template.instantiate')!.args[3]);
  for (let index = 1; index < size; index++) {
    const [name, uid] = [`node-${index}`, randomUUID()];
    const renamed = (text: string): string =>
      text.replaceAll(metadata.name, name).replaceAll(metadata.uid, uid);
    const vm = one.instantiate('tenure', 0, name, false, renamed(template));
    const createdAt = new Date(Date.parse(metadata.creationTimestamp) - index * AGE_STEP_MS);
    const copy = renamed(record)
      .replaceAll(`"${status.instanceId}"`, `"${vm.id}"`)
      .replaceAll(status.addresses[0]!, vm.vectors('NIC')[0]!.IP!)
      .replaceAll(metadata.creationTimestamp, createdAt.toISOString());
    records.names.push(JSON.parse(copy) as Records['names'][0]);
  }
  for (const { spec } of records.pools) spec.replicas = size;
  writeFileSync(join(folder, RECORDS), JSON.stringify(records));
  await pack(folder, { file }, await ownKeys(config), manifest);
  return file;
}

export async function importFile({ site }: World, file: string): Promise<void> {
  const { status, stderr } = await site.cli('import', file);
  if (status !== 0) throw new Error(stderr);
}
