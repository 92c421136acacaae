import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseConfig } from '../../workers/config';
import { snapshotChecks } from '../../workers/snapshot-checks';

const dir = mkdtempSync(join(tmpdir(), 'tenure-snapshot-checks-'));
afterAll(() => rmSync(dir, { recursive: true }));

test('doctor fails each folder that could take no snapshot, also the default one, and makes none', async () => {
  writeFileSync(join(dir, 'file'), '');
  const snapshotStores = {
    later: { type: 'folder', path: 'not/yet' },
    taken: { type: 'folder', path: 'file' },
  };
  const checks = snapshotChecks(await parseConfig({ snapshotsDir: 'file/below', snapshotStores }, dir));
  const findings = checks.map(async ([subject, check]) => [subject, await check().catch(String)]);
  expect(Object.fromEntries(await Promise.all(findings))).toEqual({
    snapshotsDir: expect.stringMatching(/cannot write snapshots to .*file\/below: ENOTDIR/),
    'snapshot store later': `${dir}/not/yet, with 0 files`,
    'snapshot store taken': expect.stringContaining('file is not a folder'),
  });
  expect(readdirSync(dir)).toEqual(['file']);
});
