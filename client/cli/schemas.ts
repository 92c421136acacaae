import { z } from 'zod';
import { PROVIDER_TYPES } from '../../activities/providers/types';
import { machineSpec } from '../../model/machine';
import { MANIFESTS } from '../../model/manifests';
import { configSchema } from '../../workers/config';

type Schema = z.core.JSONSchema.BaseSchema;

/** For editors, by file name. */
export function jsonSchemas(): Record<string, object> {
  const types = Object.entries(PROVIDER_TYPES);
  // A manifest names its provider and not that one's type, so an editor gets the fields of all.
  const instance = { anyOf: types.map(([title, { fields }]) => ({ title, ...schemaOf(fields) })) };
  const manifests = Object.entries(MANIFESTS).map(([kind, schema]): [string, Schema] => [
    kind,
    schemaOf(schema, (part) => (part === machineSpec.shape.instance ? instance : undefined)),
  ]);
  const provider = byField(
    'type',
    types.map(([type, { settings }]) => [type, schemaOf(settings)]),
  );
  const config = schemaOf(configSchema, (part) =>
    part === configSchema.shape.providers ? { additionalProperties: provider } : undefined,
  );

  const $schema = 'http://json-schema.org/draft-07/schema#';
  return {
    'manifest.json': { $schema, title: 'A Tenure manifest', ...byField('kind', manifests) },
    'config.json': { $schema, title: "Tenure's configuration", ...config },
  };
}

function schemaOf(schema: z.ZodType, extra?: (part: unknown) => Schema | undefined): Schema {
  const written = z.toJSONSchema(schema, {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override: ({ zodSchema, jsonSchema }) => void Object.assign(jsonSchema, extra?.(zodSchema)),
  });
  return { ...written, $schema: undefined };
}

/** Unlike `oneOf`, this lets an editor say what is wrong with the one case that is meant. */
function byField(field: string, cases: [string, Schema][]): Schema {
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
