// Compares the stand-in and the provider's requests with the API's published schema, which is the file
// api-viewer/apidata.js of pve-docs.
import { readFileSync } from 'node:fs';
import type { Request } from '../../support/fault-proxy';
import { ROUTES } from './routes';
import { parse } from './server';

interface Property {
  type?: string;
  optional?: number | string;
  enum?: string[];
  pattern?: string;
  minimum?: number;
  maximum?: number;
  maxLength?: number;
  /** The name of a format, or the keys of a text such as `virtio,bridge=vmbr0`. */
  format?: string | Record<string, Property>;
  default_key?: number;
  alias?: string;
}

interface Method {
  allowtoken: number;
  parameters: { properties?: Record<string, Property> };
}

interface Branch {
  path: string;
  info?: Record<string, Method>;
  children?: Branch[];
}

function methodsIn(branches: Branch[]): [string, Method][] {
  return branches.flatMap(({ path, info = {}, children = [] }) => [
    ...Object.entries(info).map(([method, about]): [string, Method] => [`${method} ${path}`, about]),
    ...methodsIn(children),
  ]);
}

function fits(value: string, property: Property | undefined): boolean {
  if (!property) return false;
  const { type, pattern, minimum = -Infinity, maximum = Infinity, maxLength = Infinity, format } = property;
  if (type === 'boolean') return /^[01]$/.test(value);
  if (type === 'integer') return /^\d+$/.test(value) && +value >= minimum && +value <= maximum;
  if (value.length > maxLength || property.enum?.includes(value) === false) return false;
  if (pattern && !new RegExp(`^(?:${pattern.replaceAll('(?^:', '(?:')})$`).test(value)) return false;
  if (typeof format !== 'object') return true;
  return value.split(',').every((part) => {
    const [key, inner] = part.split('=');
    return inner === undefined
      ? fits(
          key!,
          Object.values(format).find(({ default_key }) => default_key),
        )
      : fits(inner, format[format[key!]?.alias ?? key!]);
  });
}

/** Returns each way in which a route of the stand-in, or one of these requests, differs from the schema. */
export function differencesFrom(file: string, requests: Request[]): string[] {
  const text = readFileSync(file, 'utf8');
  const methods = new Map(methodsIn(JSON.parse(text.slice(text.indexOf('['), text.indexOf('\n]') + 2))));
  const differences = new Set<string>();
  for (const { name, parameters } of ROUTES) {
    const method = methods.get(name);
    if (!method?.allowtoken) differences.add(`${name} is not open to a token`);
    for (const [key, { type, optional }] of Object.entries(method?.parameters.properties ?? {})) {
      const isSame = parameters[key]
        ? parameters[key] === type + (Number(optional) ? '' : '!')
        : Number(optional);
      if (!isSame && !name.includes(`{${key}}`)) differences.add(`${name} has another ${key}`);
    }
    for (const key of Object.keys(parameters)) {
      if (!method?.parameters.properties?.[key]) differences.add(`${name} has no ${key}`);
    }
  }
  for (const { route, at, given } of requests.map(parse)) {
    const { properties = {} } = methods.get(route.name)?.parameters ?? {};
    for (const [key, value] of Object.entries({ ...at, ...given })) {
      if (!fits(value, properties[key.replace(/\d+$/, '[n]')])) {
        differences.add(`${route.name}: ${key}=${value}`);
      }
    }
  }
  return [...differences];
}
