// Judges each answer of the API by what the docs let its token do and see. It shares no rule with the API.
import type { HttpRequest } from '../../substitutes/http';
import type { World } from '../../world';
import type { File, Person } from '../../world/people';
import { PRIVATE } from './manifests';

const FOR_OPERATORS =
  /^\/v1\/(machines\/.+\/(drain|uncordon|reboot|upgrade)|pools\/.+\/(scale|pause|resume|undo|restart|reboot))$/;
const FOR_THE_UNCONFINED = /^\/v1\/(installation\/|address-pools|orphans)/;

const isConfined = ({ clusters, providers }: Person) => Boolean(clusters ?? providers);

function isAllowed(who: Person, { method, path, query, body }: HttpRequest) {
  if (!who.role) return false;
  if (path === '/metrics') return !isConfined(who);
  if (method === 'GET') return who.role === 'admin' || !/\/snapshots\/./.test(path);
  if (path === '/v1/sign-in-codes') return true;
  const adopts = path === '/v1/machines' && body?.includes('"adopt"');
  if (isConfined(who) && (adopts || FOR_THE_UNCONFINED.test(path))) return false;
  if (query.dryRun === 'true' || who.role === 'admin') return true;
  return who.role === 'operator' && FOR_OPERATORS.test(path);
}

function isInScope({ clusters, providers, addressPools }: Person, { kind, metadata, spec }: File) {
  if (kind === 'AddressPool') return Boolean(addressPools?.includes(metadata.name));
  if (kind === 'Cluster') return clusters?.includes(metadata.name) ?? true;
  if (kind !== 'Machine' && kind !== 'Pool') return true;
  const { cluster, provider } = spec.template ?? spec;
  const placements: { provider?: string }[] = [...(spec.zones ?? [{}]), ...(spec.fallbacks ?? [])];
  const used = placements.slice(0, spec.zones?.length ?? 1).map((each) => each.provider ?? provider);
  used.push(...(spec.fallbacks ?? []).flatMap((each: { provider?: string }) => each.provider ?? []));
  return (clusters?.includes(cluster) ?? true) && used.every((each) => providers?.includes(each) ?? true);
}

/** `shown` is an answer, or an item of a list or of the event stream. */
export function judgeShown(world: World, who: Person, shown: object, where: string) {
  const name = (shown as File).metadata?.name;
  const violate = (what: string) => world.violate('permissions', `${where} shows ${who.name} ${what}.`, name);
  if (who.role !== 'admin' && JSON.stringify(shown).includes(PRIVATE)) violate('user data');
  if (!isConfined(who)) return;
  if ('instanceId' in shown && 'uid' in shown) violate('an orphan');
  if (!isInScope(who, shown as File)) violate(`${name}, which is outside its scope`);
}

export function checkPermissions(world: World) {
  world.tenure.on('answered', (request, { status, body }) => {
    const { method, path, headers } = request;
    const who = world.people.all.find(({ token }) => headers.authorization === `Bearer ${token}`);
    if (!who || status >= 300 || !(path.startsWith('/v1/') || path === '/metrics')) return;
    if (!isAllowed(who, request)) {
      world.violate('permissions', `${who.name} is allowed to ${method} ${path}.`, path.split('/')[3]);
    }
    const seesAll = who.role === 'admin' && !isConfined(who);
    if (seesAll || typeof body !== 'string' || !body.startsWith('{')) return;
    const answer = JSON.parse(body);
    for (const each of answer.items ?? [answer]) judgeShown(world, who, each, `${method} ${path}`);
  });
}
