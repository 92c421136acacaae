// Kubernetes takes only "structural" schemas, a narrow part of JSON Schema. What does not fit is left open, because Tenure
// checks every spec again. So the cluster never refuses or drops what Tenure would take, but for another letter case.
import { z } from 'zod';

export interface Schema {
  type?: string;
  description?: string;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  items?: Schema;
  anyOf?: Schema[];
  oneOf?: Schema[];
  nullable?: boolean;
  [keyword: string]: unknown;
}

export const OPEN = { 'x-kubernetes-preserve-unknown-fields': true };

/** `default` is not among them, so that a spec stays as it was written, and gets its defaults from Tenure alone. */
const KEPT = [
  ...['type', 'enum', 'required', 'pattern', 'minLength', 'maxLength', 'minItems', 'maxItems'],
  ...['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum'],
];

/** Go's regular expressions have no look-around, no back-references, few escapes and no count above 1,000. */
const NOT_IN_GO = /\(\?[=!<]|\\[1-9a-ce-rt-vx-zA-CE-RT-VX-Z]|\[\^?\]|\d{4},?\d*\}/;

export function structuralSchemaOf(schema: z.ZodType): Schema {
  const written = z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      if (jsonSchema.type !== 'string') return;
      const checks = (zodSchema._zod.def.checks ?? []).map(({ _zod }) => _zod.def);
      // Text that is rewritten, such as to lower case, is checked in its new form.
      if (checks.some(({ check }) => check === 'overwrite')) {
        for (const keyword of ['pattern', 'minLength', 'maxLength']) delete jsonSchema[keyword];
      }
      // The JSON Schema has lost the flags of its pattern.
      const flags = checks.map((check) => (check as { pattern?: RegExp }).pattern?.flags ?? '').join('');
      if (jsonSchema.pattern && (NOT_IN_GO.test(jsonSchema.pattern) || /[^i]/.test(flags))) {
        delete jsonSchema.pattern;
      } else if (jsonSchema.pattern && flags) jsonSchema.pattern = `(?i)${jsonSchema.pattern}`;
    },
  });
  return structural(written as Schema);
}

function structural(schema: Schema): Schema {
  const shape = shapeOf(schema);
  const nullable = schema.nullable || shape.nullable || undefined;
  const choices = nullable &&
    Array.isArray(shape.enum) && { enum: [...new Set([...(shape.enum as unknown[]), null])] };
  return { description: schema.description, ...shape, ...choices, nullable };
}

function shapeOf(schema: Schema): Schema {
  const alternatives = schema.anyOf ?? schema.oneOf;
  if (alternatives) return unionOf(alternatives.map(structural));
  if (typeof schema.type !== 'string') return { ...OPEN, nullable: true };
  const own: Schema = Object.fromEntries(
    Object.entries(schema).filter(
      ([keyword, value]) => KEPT.includes(keyword) && Math.abs(value as number) !== Number.MAX_SAFE_INTEGER,
    ),
  );
  if (schema.type === 'array') {
    return { ...own, items: structural(Array.isArray(schema.items) ? {} : (schema.items ?? {})) };
  }
  if (schema.type !== 'object') return own;

  const { properties, additionalProperties: others } = schema;
  if (properties) {
    const fields = Object.entries(properties).map(([name, each]) => [name, structural(each)] as const);
    return { ...own, properties: Object.fromEntries(fields), ...(others !== false && OPEN) };
  }
  const values = structural(typeof others === 'object' ? others : {});
  return values.type ? { ...own, additionalProperties: values } : { ...own, ...OPEN };
}

function unionOf(alternatives: Schema[]): Schema {
  const nullable = alternatives.some((each) => each.nullable);
  const [whole, text] = ['integer', 'string'].map((type) => alternatives.find((each) => each.type === type));
  if (alternatives.length !== 2 || !whole || !text) return { ...OPEN, nullable };
  // Each keyword applies only to the values of its own type.
  const { minimum, maximum } = whole;
  return { 'x-kubernetes-int-or-string': true, minimum, maximum, pattern: text.pattern, nullable };
}
