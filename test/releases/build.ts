import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/installation';
import { Program } from '../support/program';
import { CACHE } from '../support/programs';

/** A shallow clone, or an unpacked archive, lacks earlier commits. */
export const hasCommit = (commit: string) =>
  spawnSync('git', ['cat-file', '-e', commit], { cwd: ROOT }).status === 0;

/** Builds an earlier commit, once, on today's dependencies. Returns its `dist`. */
export async function buildOf(commit: string) {
  const dir = join(CACHE, `release-${commit}`);
  mkdirSync(dir, { recursive: true });
  rmSync(join(dir, 'node_modules'), { force: true });
  symlinkSync(join(ROOT, 'node_modules'), join(dir, 'node_modules'));
  if (!existsSync(join(dir, 'built'))) {
    const input = execFileSync('git', ['archive', commit], { cwd: ROOT, maxBuffer: 2 ** 28 });
    execFileSync('tar', ['-x', '-C', dir], { input });
    const { status, stdout, stderr } = await new Program(process.execPath, ['scripts/build.mjs'], {
      cwd: dir,
    }).ended;
    if (status !== 0) throw new Error(stdout + stderr);
    writeFileSync(join(dir, 'built'), '');
  }
  return join(dir, 'dist');
}

/** The commit of the released format version 1. */
export const RELEASE = '27bbdfa';

/** The commits of all released formats, oldest first. */
export const RELEASES = [RELEASE, '8af09a4'];
