// Compiles the source, and bundles the dashboard and the workflows, so that no process has to at start-up.
// Types are checked by `npm run typecheck`.
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';
import { build } from 'esbuild';

const path = (relative) => fileURLToPath(new URL(`../${relative}`, import.meta.url));

try {
  execFileSync(process.execPath, [path('node_modules/typescript/bin/tsc'), '-p', path('.'), '--noCheck'], {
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

await build({
  entryPoints: ['main.tsx', 'main.css', 'index.html', 'icon.svg'].map((file) => path(`client/web/${file}`)),
  outdir: path('dist/client/web'),
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
});

const { jsonSchemas } = await import('../dist/client/cli/schemas.js');
mkdirSync(path('dist/schemas'), { recursive: true });
for (const [file, schema] of Object.entries(jsonSchemas())) {
  writeFileSync(path(`dist/schemas/${file}`), `${JSON.stringify(schema, null, 2)}\n`);
}

const [workflowsPath, interceptors] = ['index', 'interceptors'].map((name) =>
  path(`dist/workflows/${name}.js`),
);
const { code } = await bundleWorkflowCode({
  workflowsPath,
  workflowInterceptorModules: [interceptors],
  // Loaded once for all workflows, and not again for each. So no module may keep state.
  preloadModules: [workflowsPath, interceptors],
  logger: new DefaultLogger('ERROR'),
});
writeFileSync(path('dist/workflow-bundle.js'), code);
