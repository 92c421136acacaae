// pveproxy: it signs a request in, checks its parameters, and passes it to the node in its path. It follows
// pve-http-server and pve-manager's HTTPServer.pm.
import { json, type Reply, type Request } from '../../support/fault-proxy';
import { badParameter, type Cluster, Refusal, TOKEN } from './cluster';
import type { Parameters } from './qemu';
import { type Call, type Route, ROUTES } from './routes';

const FORMS: Record<string, RegExp> = { integer: /^\d+$/, boolean: /^[01]$/, string: /^/ };

const PATTERNS = ROUTES.map(({ name }) => new RegExp(`^${name.replace(/\{(\w+)\}/g, '(?<$1>[^/]+)')}$`));

export const refusal = (status: number, message: string, errors?: object): Reply =>
  json(status, { data: null, message: `${message}\n`, errors });

/** The real parser takes only these fields, each before the file, and the file under the name `filename`. */
function parseUpload({ headers, bytes }: Request): Pick<Call, 'given' | 'file'> {
  const boundary = /boundary=(\S+)/.exec(headers['content-type']!)![1];
  const given: Parameters = {};
  for (const part of bytes!.toString('latin1').split(`--${boundary}`).slice(1, -1)) {
    const [, name, filename, value] =
      /^\r\nContent-Disposition: form-data; name="([^"]+)"(?:; filename="([^"]+)")?.*?\r\n\r\n(.*)\r\n$/s.exec(
        part,
      ) ?? [];
    if (name === 'filename' && filename) {
      return { given: { ...given, filename }, file: Buffer.from(value!, 'latin1') };
    }
    if (name && ['content', 'checksum', 'checksum-algorithm'].includes(name)) given[name] = value!;
  }
  throw new Refusal('upload failed');
}

export function parse(request: Request): { route: Route } & Pick<Call, 'at' | 'given' | 'file'> {
  const { method, url, headers, body } = request;
  const [path, query] = url.replace(/^\/api2\/json/, '').split('?');
  const index = PATTERNS.findIndex((pattern) => pattern.test(`${method} ${path}`));
  if (index < 0) throw new Refusal(`Method '${method} ${path}' not implemented`, 501);
  if (headers['transfer-encoding']) throw new Refusal('chunked transfer encoding not supported', 501);
  if (body && !['POST', 'PUT'].includes(method)) {
    throw new Refusal(`Unexpected content for method '${method}'`, 501);
  }
  const parts = Object.entries(PATTERNS[index]!.exec(`${method} ${path}`)!.groups ?? {});
  const at = Object.fromEntries(parts.map(([name, part]) => [name, decodeURIComponent(part)])) as Call['at'];
  const rest = path!.endsWith('/upload')
    ? parseUpload(request)
    : { given: Object.fromEntries([...new URLSearchParams(body), ...new URLSearchParams(query)]) };
  return { route: ROUTES[index]!, at, ...rest };
}

function checkParameters({ parameters }: Route, given: Parameters) {
  for (const [name, value] of Object.entries(given)) {
    const type = parameters[name.replace(/\d+$/, '[n]')]?.replace('!', '');
    if (!type) throw badParameter(name, 'property is not defined in schema');
    if (!FORMS[type]!.test(value)) throw badParameter(name, `type check ('${type}') failed - got '${value}'`);
  }
  for (const [name, type] of Object.entries(parameters)) {
    if (type.endsWith('!') && !(name in given)) {
      throw badParameter(name, 'property is missing and it is not optional');
    }
  }
  if ((given.description?.length ?? 0) > 8_192) {
    throw badParameter('description', 'value may only be 8192 characters long');
  }
  if (given.tags && !/^(\w[\w+.-]*;?)*$/.test(given.tags)) {
    throw badParameter('tags', 'invalid characters in tag');
  }
}

/** Returns the API as one node serves it. */
export function serve(cluster: Cluster, entry: string) {
  return async (request: Request): Promise<Reply> => {
    if (request.headers.authorization !== `PVEAPIToken=${TOKEN}`) {
      return { status: 401, body: 'Authentication failed!\n' };
    }
    try {
      const { route, at, given, file } = parse(request);
      if (at.vmid && !/^[1-9]\d{2,8}$/.test(at.vmid)) throw badParameter('vmid', 'invalid format');
      if (at.node && at.node !== entry && !(cluster.node(at.node).online && cluster.node(entry).online)) {
        return { status: 595, body: '' };
      }
      checkParameters(route, given);
      if (request.method !== 'GET' && !cluster.hasQuorum(entry)) {
        throw new Refusal('cluster not ready - no quorum?');
      }
      return json(200, { data: await route.answer({ cluster, entry, at, given, file }) });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return refusal(error.status, error.message, error.errors);
    }
  };
}
