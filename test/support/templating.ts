// The real helm and kustomize.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Json } from './cluster-admin';
import { ROOT } from './installation';

export const TEMPLATING_MISSING =
  !process.env.TENURE_TEST_TEMPLATING && 'Linux and micromamba or conda, to install Helm, kustomize and Lua';

export const toolPath = (name: string) => join(process.env.TENURE_TEST_TEMPLATING!, name);

export const runTool = (name: 'helm' | 'kustomize' | 'lua', args: string[], input = '') =>
  execFileSync(toolPath(name), args, {
    cwd: ROOT,
    input,
    encoding: 'utf8',
    stdio: 'pipe',
    // Helm must not find the developer's own cluster or plug-ins.
    env: { HOME: '/nonexistent' },
  });

export const helmTemplate = (release: string, chart: string, values: object, namespace = 'tenure') =>
  runTool(
    'helm',
    ['template', release, chart, '--namespace', namespace, '--values', '-'],
    JSON.stringify(values),
  );

export const objectsIn = (text: string): Json[] =>
  parseAllDocuments(text).flatMap((each) => each.toJS() ?? []);
