// Installs and builds whatever is missing or out of date. Runs before any dependency is there.
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function npm(announcement, ...args) {
  console.error(announcement);
  const { status } = spawnSync('npm', args, { stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}

if (
  !process.argv.includes('--installed') &&
  modified('node_modules/.package-lock.json') < modified('package-lock.json')
) {
  npm('Installing dependencies…', 'ci', '--include=dev', '--loglevel=error');
}

const sources = JSON.parse(readFileSync('tsconfig.json', 'utf8')).include.flatMap((folder) =>
  readdirSync(folder, { recursive: true }).map((file) => join(folder, file)),
);
if (modified('dist/workflow-bundle.js') < Math.max(...[...sources, 'package-lock.json'].map(modified))) {
  npm('Building…', 'run', '--silent', 'build');
}
