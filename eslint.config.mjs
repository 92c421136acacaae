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
    files: ['model/**', 'workflows/**'],
    rules: {
      'no-restricted-syntax': [
        'error',
        ...MODULE_STATE.map((selector) => ({
          selector: `:matches(Program, ExportNamedDeclaration) > VariableDeclaration${selector}`,
          message:
            'A Temporal worker loads this module once for all its workflows, so it must keep no state.',
        })),
      ],
    },
  },
);
