import { readFileSync } from 'node:fs';
import js from '@eslint/js';
import importSort from 'eslint-plugin-simple-import-sort';
import globals from 'globals';
import typescript from 'typescript-eslint';

// Which folder may import which is checked by dependency-cruiser, in .dependency-cruiser.js.
const SOURCE = JSON.parse(readFileSync(new URL('tsconfig.json', import.meta.url), 'utf8')).include.map(
  (folder) => `${folder}/**/*.{ts,tsx}`,
);

/** A variable, an instance, or a list or an object that is there to be filled. */
const MODULE_STATE = [
  '[kind!="const"]',
  ' > * > NewExpression[callee.name!="RegExp"]',
  ' > * > ArrayExpression[elements.length=0]',
  ' > * > ObjectExpression[properties.length=0]',
];

/** These run real processes, or deal with the real computer's files and sockets, so no test could own their time. */
const ON_THE_SYSTEM_CLOCK = [
  'io/{clock,process-file,socket-accounts,whole-file}.ts',
  'kubernetes/{exec-plugin,managed/etcd-snapshot,rancher/member-calls}.ts',
  'providers/{libvirt/virsh,local/disk,ssh/session,runtime/plugin,runtime/contract-fixture,testing}.ts',
];
const HANDED_IN = 'Use the Clock that is handed in, so that a test can own time and chance.';
const SYSTEM_CLOCK_SYNTAX = [
  ':matches(NewExpression[arguments.length=0], CallExpression)[callee.name="Date"]',
  // Only a plug-in may leave out the last argument of these.
  'NewExpression[callee.name="SharedPoll"][arguments.length<2]',
  'CallExpression[callee.name="pendingWithin"][arguments.length<3]',
  // It may be the default of a parameter, for callers that have no clock.
  'Identifier[name="systemClock"]:not(ImportSpecifier > *, AssignmentPattern > *)',
].map((selector) => ({ selector, message: HANDED_IN }));
const NO_MODULE_STATE = MODULE_STATE.map((selector) => ({
  selector: `:matches(Program, ExportNamedDeclaration) > VariableDeclaration${selector}`,
  message: 'A Temporal worker loads this module once for all its workflows, so it must keep no state.',
}));

export default typescript.config(
  { ignores: ['dist', '.tenure'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    plugins: { 'import-sort': importSort },
    rules: {
      curly: ['error', 'multi-line'],
      'import-sort/imports': ['error', { groups: [['^node:', '^@?\\w', '^\\.']] }],
    },
  },
  { files: ['**/*.js'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: SOURCE,
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { project: ['tsconfig.json', 'client/web/tsconfig.json'] } },
    rules: {
      '@typescript-eslint/consistent-type-imports': ['error', { fixStyle: 'inline-type-imports' }],
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
      // An async function without an await is how a throw becomes a rejection.
      '@typescript-eslint/require-await': 'off',
    },
  },
  {
    // In a workflow, Temporal supplies time and chance.
    files: ['{model,io,kubernetes,providers,store,activities,server}/**'],
    ignores: ON_THE_SYSTEM_CLOCK,
    rules: {
      'no-restricted-syntax': ['error', ...SYSTEM_CLOCK_SYNTAX],
      'no-restricted-globals': [
        'error',
        ...['setTimeout', 'setInterval', 'setImmediate', 'performance'].map((name) => ({
          name,
          message: HANDED_IN,
        })),
      ],
      'no-restricted-properties': [
        'error',
        ...[
          { object: 'Date', property: 'now' },
          { object: 'Math', property: 'random' },
          { object: 'AbortSignal', property: 'timeout' },
          { object: 'process', property: 'hrtime' },
          { property: 'randomUUID' },
        ].map((use) => ({ ...use, message: HANDED_IN })),
      ],
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            { regex: '^(node:)?(timers|perf_hooks)', message: HANDED_IN },
            { regex: '^(node:)?crypto$', importNames: ['randomUUID'], message: HANDED_IN },
            {
              regex: '^@temporalio/activity$',
              importNames: ['sleep'],
              message: 'Use activities/runtime/sleep.',
            },
          ],
        },
      ],
    },
  },
  { files: ['workflows/**'], rules: { 'no-restricted-syntax': ['error', ...NO_MODULE_STATE] } },
  {
    files: ['model/**'],
    rules: { 'no-restricted-syntax': ['error', ...NO_MODULE_STATE, ...SYSTEM_CLOCK_SYNTAX] },
  },
);
