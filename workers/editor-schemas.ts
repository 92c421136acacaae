import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { MANIFESTS } from '../model/manifests';
import { PROVIDER_TYPES } from '../providers/registry';
import { loadDefinitions, type ProviderDefinitions } from '../providers/runtime/definition';
import { instanceSchemas, type JsonSchema, templateRules } from '../providers/runtime/json-schema';
import { settingsSchema } from '../providers/runtime/settings';
import { configSchema, loadConfig, PROVIDER_TYPE_NAMES } from './config';

/** The JSON Schemas for editors, by file name. With a configuration's providers, they know which fields each one takes. */
export function jsonSchemas(providers: ProviderDefinitions = new Map()): Record<string, object> {
  const { schemas: definitions, rules } = instanceSchemas(providers, '#/definitions', 'draft-7');
  // For a provider that the schema does not know by name, an editor accepts the fields of any built-in type.
  const anyBuiltIn = Object.entries(PROVIDER_TYPES).map(([title, type]) => ({
    title,
    ...schemaOf(type.instance),
  }));
  const otherwise = { properties: { instance: { anyOf: anyBuiltIn } } };
  const isKnown = { required: ['provider'], properties: { provider: { enum: [...providers.keys()] } } };
  const allOf = providers.size > 0 ? [...rules, { if: isKnown, else: otherwise }] : [otherwise];
  const manifests = Object.entries(MANIFESTS).map(([kind, schema]): [string, JsonSchema] => [
    kind,
    schemaOf(schema, (part) => {
      if (part !== schema.shape.spec) return undefined;
      return kind === 'Machine' ? { allOf } : kind === 'Pool' ? templateRules(allOf) : undefined;
    }),
  ]);
  const provider = byField(
    'type',
    PROVIDER_TYPE_NAMES.map((type) => [type, schemaOf(settingsSchema(type))]),
  );
  const config = schemaOf(configSchema, (part) =>
    part === configSchema.shape.providers ? { additionalProperties: provider } : undefined,
  );

  const $schema = 'http://json-schema.org/draft-07/schema#';
  return {
    'manifest.json': { $schema, title: 'A Tenure manifest', ...byField('kind', manifests), definitions },
    'config.json': { $schema, title: "Tenure's configuration", ...config },
  };
}

function schemaOf(schema: z.ZodType, extra?: (part: unknown) => JsonSchema | undefined): JsonSchema {
  const written = z.toJSONSchema(schema, {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override: ({ zodSchema, jsonSchema }) => void Object.assign(jsonSchema, extra?.(zodSchema)),
  });
  return { ...written, $schema: undefined };
}

/** Unlike `oneOf`, this lets an editor say what is wrong with the one case that is meant. */
function byField(field: string, cases: [string, JsonSchema][]): JsonSchema {
  return {
    type: 'object',
    required: [field],
    properties: { [field]: { enum: cases.map(([value]) => value) } },
    allOf: cases.map(([value, then]) => ({
      if: { required: [field], properties: { [field]: { const: value } } },
      then,
    })),
  };
}

/** Writes the schemas into a folder. With a configuration, it loads the plug-ins, and returns an error for each that failed. */
export async function writeEditorSchemas(folder: string, configFile?: string): Promise<string[]> {
  const config = configFile === undefined ? undefined : await loadConfig(configFile);
  const providers = config && (await loadDefinitions(config.providers, config.baseDir));
  await mkdir(folder, { recursive: true });
  for (const [file, schema] of Object.entries(jsonSchemas(providers))) {
    await writeFile(join(folder, file), `${JSON.stringify(schema, null, 2)}\n`);
  }
  return [...(providers?.values() ?? [])].flatMap(({ loadError }) => loadError ?? []);
}
