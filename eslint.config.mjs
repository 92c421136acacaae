import js from '@eslint/js';
import importSort from 'eslint-plugin-simple-import-sort';
import globals from 'globals';
import typescript from 'typescript-eslint';

/** Imports run one way: each folder may use only those before it. */
const LAYERS = ['model', 'workflows', 'store', 'activities', 'workers', 'client'];
const SOURCE = LAYERS.map((layer) => `${layer}/**/*.{ts,tsx}`);

const folders = (names) => `^(\\.\\./)+(${names.join('|')})(/|$)`;
const above = (layer) => ({
  regex: folders([...LAYERS.slice(LAYERS.indexOf(layer) + 1), 'test', 'bench']),
  message: `${layer}/ imports only from the folders before it: ${LAYERS.join(' < ')}.`,
});
const restrict = (files, ...patterns) => ({
  files,
  rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
});
const onlyWorkflowMessages = {
  regex: '^(\\.\\./)+workflows(?!/messages$)',
  message: 'Workflow code runs only in its sandbox. Outside it, use workflows/messages.',
};

/** A variable, an instance, or a list or an object that is there to be filled. */
const MODULE_STATE = [
  '[kind!="const"]',
  ' > * > NewExpression[callee.name!="RegExp"]',
  ' > * > ArrayExpression[elements.length=0]',
  ' > * > ObjectExpression[properties.length=0]',
];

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
  ...['store', 'activities', 'workers', 'client'].map((layer) =>
    restrict([`${layer}/**`], above(layer), onlyWorkflowMessages),
  ),
  restrict(['model/**'], above('model'), {
    regex: '^(node:|@temporalio/)',
    message: 'model/ holds schemas and pure rules.',
  }),
  restrict(
    ['workflows/**'],
    {
      regex: folders(['store', 'workers', 'client', 'test', 'bench']),
      message: 'Workflows are deterministic.',
    },
    {
      regex: folders(['activities']),
      allowTypeImports: true,
      message: 'Workflows import only the types of activities.',
    },
    {
      regex: '^(?!\\.|@temporalio/(workflow|common)$)',
      message: 'Workflows use no package but the workflow SDK.',
    },
  ),
  {
    files: ['model/**', 'workflows/**'],
    rules: {
      'no-restricted-syntax': [
        'error',
        ...MODULE_STATE.map((selector) => ({
          selector: `:matches(Program, ExportNamedDeclaration) > VariableDeclaration${selector}`,
          message: 'A worker loads this module once for all its workflows, so it must keep no state.',
        })),
      ],
    },
  },
  restrict(['client/*.ts', 'client/web/**/*.{ts,tsx}'], {
    regex: `${folders(LAYERS.slice(1, -1))}|^\\.+/(api|cli)/`,
    message: 'The library and the dashboard speak HTTP, and need only model/.',
  }),
);
