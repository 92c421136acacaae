// Rewrites the tables in the docs that are generated from Tenure's schemas. Each stands between the comments
// `<!-- fields: NAME -->` and `<!-- end -->`. With `--check`, it changes nothing, and fails if a table is out of date.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { z } from 'zod';
import { s3Settings } from '../model/cluster/snapshots/stores';
import { DURATION_PATTERN } from '../model/duration';
import { MANIFESTS } from '../model/manifests';
import { receiverSettings } from '../model/notifications/schema';
import { SIZE_PATTERN } from '../model/size';
import { PROVIDER_TYPES } from '../providers/registry';
import type { JsonSchema } from '../providers/runtime/json-schema';
import { commonSettings } from '../providers/runtime/settings';
import { configSchema } from '../workers/config';

const DOCS = join(__dirname, '..', 'docs');

const SCHEMAS: Record<string, z.ZodType | undefined> = {
  configuration: configSchema,
  receiver: receiverSettings,
  'S3 store': s3Settings.omit({ type: true }),
  'every provider': z.object(commonSettings),
  ...Object.fromEntries(Object.entries(MANIFESTS).map(([kind, { shape }]) => [kind, shape.spec])),
  ...Object.fromEntries(
    Object.entries(PROVIDER_TYPES).flatMap(([name, { options, instance }]) => [
      [`${name} options`, options],
      [`${name} instance`, instance],
    ]),
  ),
};

/** The types that are mappings in the schema, and that the docs treat as one value, by their only field. */
const REFERENCES: Record<string, string> = { secret: 'secret', env: 'credential', file: 'credential' };

const WORDS: Record<string, string> = {
  string: 'text',
  integer: 'integer',
  number: 'number',
  boolean: 'boolean',
  object: 'mapping',
  null: 'null',
};

function referenceOf({ properties = {} }: JsonSchema): string | undefined {
  return REFERENCES[Object.keys(properties).join()];
}

function typeOf(schema: JsonSchema): string {
  if (schema.enum) return schema.enum.map((word) => `\`${String(word)}\``).join(', ');
  if (schema.anyOf) {
    const types = new Set(schema.anyOf.map(typeOf));
    if (types.has('credential')) types.delete('secret');
    return [...types].join(' or ');
  }
  if (schema.pattern === DURATION_PATTERN.source) return 'duration';
  if (schema.pattern === SIZE_PATTERN.source) return 'size';
  if (schema.type === 'array') return `list (${typeOf(schema.items as JsonSchema)})`;
  return referenceOf(schema) ?? WORDS[String(schema.type)]!;
}

/** Returns a row for each field, and then for the fields inside it. */
function rowsOf({ properties = {}, required = [] }: JsonSchema, prefix = ''): string[] {
  return (Object.entries(properties) as [string, JsonSchema][]).flatMap(([name, field]) => {
    const path = prefix + name;
    if (!field.description) throw new Error(`The field ${path} has no description in its schema.`);
    const hasDefault = field.default !== undefined && typeof field.default !== 'object';
    const initial = hasDefault ? `\`${field.default as string}\`` : required.includes(name) ? 'required' : '';
    const row = `| \`${path}\` | ${typeOf(field)} | ${initial} | ${field.description} |`;
    // These repeat fields that have their own rows elsewhere.
    if (
      referenceOf(field) ||
      ['template', 'zones[].node', 'fallbacks', 'oidc.workloads[].grants'].includes(path)
    ) {
      return [row];
    }
    const items = field.items as JsonSchema | undefined;
    if (items && referenceOf(items)) return [row];
    return [row, ...(items ? rowsOf(items, `${path}[].`) : rowsOf(field, `${path}.`))];
  });
}

function tableOf(name: string): string {
  const schema = SCHEMAS[name];
  if (!schema) throw new Error(`There is no schema named ${name}.`);
  const described = z.toJSONSchema(schema, {
    io: 'input',
    unrepresentable: 'any',
    // zod leaves out the default of a field that it transforms, such as a word that may have any letter case.
    override({
      zodSchema: {
        _zod: { def },
      },
      jsonSchema,
    }) {
      if (def.type === 'default' || def.type === 'prefault') jsonSchema.default = def.defaultValue;
    },
  });
  const rows = rowsOf(described);
  return ['| Field | Type | Default | Description |', '|-|-|-|-|', ...rows].join('\n');
}

async function main(): Promise<void> {
  const pages = readdirSync(DOCS, { recursive: true, encoding: 'utf8' }).filter((file) =>
    file.endsWith('.md'),
  );
  for (const filepath of pages.map((page) => join(DOCS, page))) {
    const before = readFileSync(filepath, 'utf8');
    const filled = before.replace(
      /(<!-- fields: (.+?) -->)[^]*?(<!-- end -->)/g,
      (_, start: string, name: string, end: string) => `${start}\n\n${tableOf(name)}\n\n${end}`,
    );
    const after = await format(filled, { ...(await resolveConfig(filepath)), filepath });
    if (after === before) continue;
    if (process.argv.includes('--check')) {
      console.error(`${relative('.', filepath)} is out of date. Run: npm run docs`);
      process.exitCode = 1;
    } else writeFileSync(filepath, after);
  }
}

void main();
