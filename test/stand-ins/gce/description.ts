// Google's published description of the Compute Engine API, as its own client library carries it.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Json } from '../../support/kubernetes';

const file = join(dirname(require.resolve('@google-cloud/compute/package.json')), 'build/protos/protos.json');
const API = JSON.parse(readFileSync(file, 'utf8')).nested.google.nested.cloud.nested.compute.nested.v1.nested;

const camelCase = (name: string) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

const ROUTES = ['Instances', 'Disks', 'ZoneOperations', 'Projects'].flatMap((service) =>
  Object.entries<Json>(API[service].methods).map(([name, { options, requestType, responseType }]) => {
    const verb = ['get', 'post', 'delete', 'patch', 'put'].find(
      (each) => options[`(google.api.http).${each}`],
    )!;
    const path = options[`(google.api.http).${verb}`].replace(
      /\{(\w+)\}/g,
      (_: string, key: string) => `(?<${camelCase(key)}>[^/]+)`,
    );
    const { fields } = API[requestType];
    const bodyType = fields[camelCase(options['(google.api.http).body'] ?? '')]?.type;
    return {
      name: `${service}.${name}`,
      method: verb.toUpperCase(),
      path: new RegExp(`^${path}$`),
      fields,
      bodyType,
      responseType,
    };
  }),
);

/** The method that a request calls, with its parameters. Throws if the description does not allow the request. */
export function methodOf(method: string, url: URL, body: string) {
  const route = ROUTES.find((each) => each.method === method && each.path.test(url.pathname));
  if (!route) throw new Error(`There is no method ${method} ${url.pathname}`);
  const parameters: Record<string, string> = {
    ...route.path.exec(url.pathname)!.groups,
    ...Object.fromEntries(url.searchParams),
  };
  for (const name of Object.keys(parameters)) {
    if (!route.fields[name] && name !== 'fields') throw new Error(`${route.name} has no parameter ${name}`);
  }
  const resource = route.bodyType ? conforming(route.bodyType, JSON.parse(body)) : undefined;
  return { name: route.name, parameters, resource, responseType: route.responseType };
}

/** Returns the value, if it is a message of that type. */
export function conforming(type: string, value: Json, at = type): Json {
  const { fields, nested } = API[type];
  for (const [key, given] of Object.entries<Json>(value)) {
    const field = fields[key];
    if (!field) throw new Error(`${at} has no field ${key}`);
    if ((field.rule === 'repeated') !== Array.isArray(given)) {
      throw new Error(`${at}.${key} is a list, or is none`);
    }
    const words = nested?.[key[0]!.toUpperCase() + key.slice(1)]?.values;
    for (const each of field.keyType ? Object.values(given) : [given].flat()) {
      const expected = field.type === 'bool' ? 'boolean' : field.type === 'int32' ? 'number' : 'string';
      if (API[field.type] && !words) conforming(field.type, each, `${at}.${key}`);
      else if (typeof each !== expected || (words && !(each in words))) {
        throw new Error(`${at}.${key} cannot be ${each}`);
      }
    }
  }
  return value;
}
