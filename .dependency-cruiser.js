// The rules for imports. `npm run lint` checks them, and docs/architecture.md gives their reasons.

/** The folders that each folder may import, besides itself. */
const MAY_IMPORT = {
  model: [],
  io: ['model'],
  kubernetes: ['model', 'io'],
  providers: ['model', 'io', 'kubernetes'],
  workflows: ['model', 'activities'],
  store: ['model', 'io', 'providers', 'workflows'],
  activities: ['model', 'io', 'kubernetes', 'providers', 'workflows', 'store'],
  server: ['model', 'io', 'kubernetes', 'providers', 'workflows', 'store'],
  workers: ['model', 'io', 'kubernetes', 'providers', 'workflows', 'store', 'activities', 'server'],
  client: ['model', 'io', 'kubernetes', 'workers'],
};
const OURS = `^(${Object.keys(MAY_IMPORT).join('|')}|test|bench)/`;
const TEMPORAL = 'node_modules/@temporalio/';
const PLATFORM = '^providers/(?!runtime/|xml/)([^/]+)/';

const rule = (name, from, to) => ({ name, severity: 'error', from, to });

module.exports = {
  forbidden: [
    rule('no-import-circles', {}, { circular: true }),
    rule('every-import-resolves', {}, { couldNotResolve: true }),
    ...Object.entries(MAY_IMPORT).map(([folder, others]) =>
      rule(
        `${folder}-imports-only-lower-folders`,
        { path: `^${folder}/` },
        { path: OURS, pathNot: `^(${[folder, ...others].join('|')})/` },
      ),
    ),
    rule('model-uses-no-node-modules', { path: '^model/' }, { dependencyTypes: ['core'] }),
    rule(
      'lower-folders-know-nothing-of-temporal',
      { path: '^(model|io|kubernetes|providers)/' },
      { path: TEMPORAL },
    ),
    rule(
      'workflows-use-no-package-but-the-sdk',
      { path: '^workflows/' },
      { pathNot: `${OURS}|${TEMPORAL}(workflow|common)/` },
    ),
    rule(
      'workflows-import-only-the-types-of-activities',
      { path: '^workflows/' },
      { path: '^activities/', dependencyTypesNot: ['type-only'] },
    ),
    rule(
      'workflow-code-runs-only-in-its-sandbox',
      { pathNot: '^workflows/' },
      { path: '^workflows/(?!messages/)' },
    ),
    rule(
      'the-library-and-the-dashboard-speak-only-http',
      { path: '^client/(?!cli/|controller/)' },
      { path: '^(io|kubernetes|workers|client/cli|client/controller)/' },
    ),
    rule(
      'the-controller-uses-only-the-public-api',
      { path: '^client/controller/' },
      { path: '^(workers|client/cli)/' },
    ),
    rule(
      'built-in-providers-use-the-public-interface',
      { path: PLATFORM },
      // The platforms of KubeVirt and Harvester are Kubernetes clusters, so they use Tenure's client in place of an SDK.
      { path: OURS, pathNot: '^providers/(index\\.ts$|xml/|$1/)|^kubernetes/(api|connection|objects)\\.ts$' },
    ),
    rule(
      'only-the-registry-names-a-platform',
      { pathNot: `${PLATFORM}|^providers/registry\\.ts$` },
      { path: PLATFORM },
    ),
    rule(
      'only-one-module-opens-providers',
      { pathNot: '^providers/(runtime/|testing\\.ts$)' },
      { path: '^providers/runtime/driver\\.ts$', dependencyTypesNot: ['type-only'] },
    ),
    rule(
      'only-the-guard-destroys-instances',
      {
        pathNot:
          '^activities/instances/destroy-guard\\.ts$|^providers/runtime/(configured-provider|contract-fixture)\\.ts$',
      },
      { path: '^providers/runtime/destroy\\.ts$' },
    ),
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    // Imports of types count too.
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.json' },
    enhancedResolveOptions: {
      exportsFields: ['exports'],
      conditionNames: ['require', 'import', 'node', 'default'],
    },
  },
};
