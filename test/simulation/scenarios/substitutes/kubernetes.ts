import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ClusterAdmin, type Json } from '../../../support/cluster-admin';
import { ROOT } from '../../../support/installation';
import { kernel, SECOND } from '../../kernel';
import { ApiServer, TENURE_USER } from '../../world/kubernetes/api';
import { reportDisruptions } from '../../world/kubernetes/api/controllers/disruption';
import { collectDependents } from '../../world/kubernetes/api/controllers/garbage';
import { cleanTokens } from '../../world/kubernetes/api/controllers/tokens';
import { deniedByWebhook } from '../../world/kubernetes/api/errors';
import { refusalsBy } from '../../world/kubernetes/api/rbac';
import type { ObjectStore } from '../../world/kubernetes/api/store';
import { signRequests, watchHeartbeats } from '../controller-manager';
import { Authority } from './pki';
import { freePort } from './ports';

export const KUBERNETES_MISSING = false;

const CONTROLLERS: Record<string, (objects: ObjectStore) => void> = {
  garbagecollector: collectDependents,
  tokencleaner: cleanTokens,
};

/** The simulated API server, with the controllers that the real rig runs, and the permissions that Tenure has there. */
export class Kubernetes extends ClusterAdmin {
  readonly dir = '';
  readonly ca = new Authority(this.dir, 'kubernetes');
  readonly tenureToken;
  private readonly simulated;
  private readonly audit: { verb: string; requestURI: string; responseStatus: { code: number } }[] = [];

  private constructor(readonly server: string) {
    super();
    const api = (this.simulated = new ApiServer(server, {
      ca: this.ca.cert,
      controllers: [reportDisruptions],
    }));
    this.tenureToken = api.tenureToken;
    api.users.set(this.adminToken, 'admin');
    api.refuse(refusalsBy(readFileSync(join(ROOT, 'deploy/cluster-access.yaml'), 'utf8')));
    api.on('answered', ({ user, verb, path }, code) => {
      if (user === TENURE_USER) this.audit.push({ verb, requestURI: path, responseStatus: { code } });
    });
  }

  static async start(apiServerFlags: Record<string, unknown> = {}, { gracePeriod = '20s' } = {}) {
    const cluster = new Kubernetes(`https://127.0.0.1:${await freePort()}`);
    const { objects, fence } = cluster.simulated;
    fence.isEnforced = apiServerFlags['disable-admission-plugins'] !== 'ValidatingAdmissionPolicy';
    fence.lagMs = kernel.random.between(1, SECOND);
    signRequests(objects, cluster.ca);
    watchHeartbeats(objects, parseInt(gracePeriod) * SECOND);
    return cluster;
  }

  control(names: string) {
    for (const name of names.split(',')) CONTROLLERS[name]!(this.simulated.objects);
  }

  /** The simulated server checks no schema. */
  async define(definitions: Json[]) {
    for (const { spec } of definitions) {
      const [{ plural: name, kind }, apiVersion] = [spec.names, `${spec.group}/${spec.versions[0].name}`];
      this.simulated.objects.define({
        name,
        kind,
        apiVersion,
        namespaced: true,
        hasStatus: true,
        hasGeneration: true,
      });
    }
  }

  async kubectl(args: string) {
    const [, command, name] = /^(cordon|uncordon|delete node) (\S+)$/.exec(args) ?? [];
    if (!command) throw new Error(`The simulation cannot run kubectl ${args}.`);
    const path = `/api/v1/nodes/${name}`;
    if (command === 'delete node') await this.admin.call('DELETE', path);
    else await this.patch(path, { spec: { unschedulable: command === 'cordon' || null } });
  }

  async deferEviction(pod: string, message: string) {
    return this.simulated.refuse(
      ({ name, subresource }) =>
        name === pod && subresource === 'eviction' && deniedByWebhook('defer.example.com', message, 429),
    );
  }

  requests() {
    return this.audit;
  }

  async stop() {
    this.simulated.link.set('refusing');
  }
}
