// Who may call which route. A route that is missing here keeps the API from starting.
import type { FastifyRequest } from 'fastify';
import { isConfined } from '../model/scope';
import { type Access, type Grant, requireRole } from './access';
import type { Backend } from './backend';
import { type Check, confinement } from './confinement';
import { type Api, flag } from './routing';

/**
 * The least role for each operation, and the check for a confined token. With `ownView`, the route itself shows only
 * what is in the token's scope.
 */
const PERMISSIONS: Record<string, [Grant['role'], Check | 'ownView']> = {
  getCaller: ['read-only', 'ownView'],
  createSignInCode: ['read-only', 'ownView'],
  watch: ['read-only', 'ownView'],
  listEvents: ['read-only', 'ownView'],
  listProviders: ['read-only', 'ownView'],
  listHosts: ['read-only', 'ownView'],
  listOrphans: ['read-only', 'ownView'],
  deleteOrphan: ['admin', 'ownView'],
  getInstallation: ['read-only', 'ownView'],
  pauseInstallation: ['admin', 'installation'],
  resumeInstallation: ['admin', 'installation'],
  planAdoption: ['read-only', 'adoption'],

  listMachines: ['read-only', 'ownView'],
  listHolders: ['read-only', 'ownView'],
  getMachine: ['read-only', 'machine'],
  getMachineLogs: ['read-only', 'machine'],
  drainMachine: ['operator', 'machine'],
  uncordonMachine: ['operator', 'machine'],
  rebootMachine: ['operator', 'machine'],
  createMachine: ['admin', 'newMachine'],
  editMachine: ['admin', 'machine'],
  deleteMachine: ['admin', 'machine'],
  releaseHook: ['admin', 'machine'],

  listPools: ['read-only', 'ownView'],
  getPool: ['read-only', 'pool'],
  listPoolRevisions: ['read-only', 'pool'],
  scalePool: ['operator', 'pool'],
  restartPool: ['operator', 'pool'],
  pausePool: ['operator', 'pool'],
  resumePool: ['operator', 'pool'],
  putPool: ['admin', 'poolManifest'],
  undoPool: ['admin', 'poolRevision'],
  deletePool: ['admin', 'pool'],

  listClusters: ['read-only', 'ownView'],
  getCluster: ['read-only', 'cluster'],
  issueKubeconfig: ['admin', 'wholeCluster'],
  snapshotCluster: ['admin', 'wholeCluster'],
  putCluster: ['admin', 'clusterManifest'],
  deleteCluster: ['admin', 'wholeCluster'],

  listAddressPools: ['read-only', 'ownView'],
  getAddressPool: ['read-only', 'addressPool'],
  putAddressPool: ['admin', 'installation'],
  deleteAddressPool: ['admin', 'installation'],
  freeAddress: ['admin', 'installation'],
};

function permissionFor(schema: unknown): (typeof PERMISSIONS)[string] {
  const { operationId = '' } = schema as { operationId?: string };
  if (!PERMISSIONS[operationId]) throw new Error(`The operation ${operationId} has no entry in PERMISSIONS.`);
  return PERMISSIONS[operationId];
}

/** Guards every route that is added after this call. */
export function guardRoutes(api: Api, access: Access, backend: Backend): void {
  const checks = confinement(backend);
  api.decorateRequest('grant');
  api.decorateRequest('ownerUid');
  api.addHook('onRoute', ({ schema }) => void permissionFor(schema));
  api.addHook('onRequest', async (request) => {
    request.grant = await access.authenticate(request);
    if (!isDryRun(request)) requireRole(request.grant, permissionFor(request.routeOptions.schema)[0]);
  });
  // This runs after the request has been validated, and before anything looks at a secret or a provider that it names.
  api.addHook('preHandler', async (request) => {
    const [, check] = permissionFor(request.routeOptions.schema);
    if (check !== 'ownView' && isConfined(request.grant)) await checks[check](request as never);
  });
}

/** This runs before the query is validated, so it reads `dryRun` by the same schema as the route will. */
function isDryRun({ query, routeOptions: { config } }: FastifyRequest): boolean {
  return Boolean(config.hasDryRun && flag.safeParse((query as { dryRun?: unknown }).dryRun).data);
}
