import { readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { generatedSecret } from '../../workers/data-folder';
import { dataFolder } from '../support/folders';

let dir: string;
beforeEach(() => void (dir = dataFolder()));
afterEach(() => rmSync(dir, { recursive: true }));

test('calls that overlap all get the one secret that is stored, and leave no other file', async () => {
  // Each call begins one file operation later than the last, so that every step of one meets every step of another.
  const secrets = await Promise.all(
    Array.from({ length: 30 }, async (_, lag) => {
      while (lag-- > 0) await stat(dir);
      return generatedSecret(dir, 'key');
    }),
  );
  expect(new Set(secrets)).toEqual(new Set([readFileSync(join(dir, 'key'), 'utf8').trim()]));
  expect(readdirSync(dir)).toEqual(['key']);
});

test('a secret that exists is read without a write, which a full disk would refuse', async () => {
  writeFileSync(join(dir, 'key'), 'stored\r\n');
  utimesSync(dir, 0, 0);
  expect([await generatedSecret(dir, 'key'), statSync(dir).mtimeMs]).toEqual(['stored', 0]);
});
