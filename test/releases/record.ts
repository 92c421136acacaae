// Saves what a release has to stay compatible with: npm run record-release -- NAME [PROGRAM]
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { OpenNebula } from '../stand-ins/opennebula/server';
import { Installation } from '../support/installation';
import { poolManifest } from '../support/pools';
import installPrograms from '../support/programs';
import { until } from '../support/waiting';
import { oneSettings, onOne, stuckOnOne } from '../support/with-opennebula';

/** A machine remembers its provider's endpoint, so this is the same each time. It is below the tests' other ports. */
const PORT = 19_633;

async function record(name: string, program?: string) {
  await installPrograms();
  const [one, site] = [await OpenNebula.start(undefined, PORT), await Installation.create()];
  if (program) site.program = program;
  site.write('secrets/one-auth', one.auth);
  const serve = await site.configure({ one: oneSettings(one) }).start();

  await site.running('running', onOne(), { team: 'a' });
  const stuck = await site.create('provisioning', stuckOnOne({ timeouts: { create: '24h' } }));
  await until(async () => (await site.read(stuck)).status.waitingFor.includes('get an address'));
  await site.reaches(await site.create('failed', onOne({}, { template: 'none' })), 'Failed');
  const leaving = await site.delete(
    await site.running('reused', onOne({ hooks: { preTerminate: ['backup'] } })),
  );
  await until(async () => (await site.read(leaving)).status.waitingFor.includes('backup'));
  await site.create('reused', onOne());
  await site.deleted(await site.running('deleted', onOne()));
  await site.tenure.pools.put(poolManifest('pool', { replicas: 2, naming: 'ordinal', template: onOne() }));
  await site.tenure.pools.waitUntilSettled('pool');

  const folder = join(__dirname, name);
  const save = (file: string, content: string | Buffer) =>
    writeFileSync(join(folder, `${file}.gz`), gzipSync(content, { level: 9 }));
  mkdirSync(folder);
  save('openapi.json', await (await fetch(`${site.url}/openapi.json`)).text());
  const machines = await until(async () => {
    const all = await site.tenure.machines.list();
    return all.filter(({ status }) => status.phase === 'Running').length === 3 && all;
  });
  await serve.stop();
  save('world.json', JSON.stringify({ port: PORT, machines, users: one.users, vms: [...one.vms.values()] }));
  // Temporal leaves the latest writes in a log beside its database.
  const database = join(site.dir, '.tenure/temporal.db');
  execFileSync('python3', [
    '-c',
    'import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute("vacuum into ?", [sys.argv[1] + ".whole"])',
    database,
  ]);
  save('temporal.db', readFileSync(`${database}.whole`));
  await Promise.all([site.close(), one.close()]);
}

void record(process.argv[2]!, process.argv[3]).then(() => process.exit(0));
