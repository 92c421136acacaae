// The providers' `instance` schemas as JSON Schema, for the OpenAPI document and for editors.
import { z } from 'zod';
import type { ProviderDefinitions } from './definition';

export type JsonSchema = z.core.JSONSchema.BaseSchema;

export interface InstanceSchemas {
  /** The schemas to put at the location that was asked for, by name. */
  schemas: Record<string, JsonSchema>;
  /** Rules for a machine's spec, each of which applies one provider's schema to `instance`. */
  rules: JsonSchema[];
}

/** `location` is the JSON pointer under which the document keeps its named schemas, such as `#/definitions`. */
export function instanceSchemas(
  definitions: ProviderDefinitions,
  location: string,
  target: 'draft-7' | 'draft-2020-12',
): InstanceSchemas {
  const result: InstanceSchemas = { schemas: {}, rules: [] };
  for (const { name, type } of definitions.values()) {
    const $ref = `${location}/Instance.${name}`;
    const schema = z.toJSONSchema(type.instance, { target, io: 'input', unrepresentable: 'any' });
    // A recursive schema refers to its own root, which is now inside another document.
    const moved = JSON.stringify({ ...schema, $schema: undefined }).replaceAll(
      '"$ref":"#',
      `"$ref":"${$ref}`,
    );
    result.schemas[`Instance.${name}`] = JSON.parse(moved) as JsonSchema;
    result.rules.push({
      if: { required: ['provider'], properties: { provider: { const: name } } },
      then: { properties: { instance: { $ref } } },
    });
  }
  return result;
}

/** Applies the rules to a pool's template, unless the pool has zones, which may complete a template that is not whole. */
export function templateRules(rules: JsonSchema[]): JsonSchema {
  return { if: { required: ['zones'] }, else: { properties: { template: { allOf: rules } } } };
}
