import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { providerContract } from 'tenure/provider/testing';
import type from './index.js';

const folder = mkdtempSync(join(tmpdir(), 'files-'));
after(() => rmSync(folder, { recursive: true }));

const contract = providerContract({
  setup: () => ({ type, options: { folder }, instance: { image: 'debian' } }),
  received: async ({ id }) => JSON.parse(readFileSync(join(folder, `${id}.json`), 'utf8')),
  deleteOutOfBand: async ({ id }) => rmSync(join(folder, `${id}.json`)),
});
for (const { name, run } of contract) test(name, run);
