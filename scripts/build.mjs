// Compiles the source, and bundles the workflows now so that no worker has to at start-up.
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, readdirSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

const path = (relative) => fileURLToPath(new URL(`../${relative}`, import.meta.url));

try {
  execFileSync(process.execPath, [path('node_modules/typescript/bin/tsc'), '-p', path('.')], {
    stdio: 'inherit',
  });
} catch {
  process.exit(1);
}
for (const script of readdirSync(path('activities'), { recursive: true }).filter((file) =>
  file.endsWith('.sh'),
)) {
  copyFileSync(path(`activities/${script}`), path(`dist/activities/${script}`));
}
chmodSync(path('dist/client/cli/main.js'), 0o755);

const { code } = await bundleWorkflowCode({
  workflowsPath: path('dist/workflows/index.js'),
  logger: new DefaultLogger('ERROR'),
});
writeFileSync(path('dist/workflow-bundle.js'), code);
