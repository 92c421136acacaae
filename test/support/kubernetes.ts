import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { ClusterAdmin, type Json } from './cluster-admin';
import { json } from './fault-proxy';
import { dataFolder } from './folders';
import { ROOT } from './installation';
import { listen, type Listener } from './listener';
import { Authority, newKey } from './pki';
import { freePort } from './ports';
import { Program } from './program';
import { eventually, until } from './waiting';

export type { Json };

export const KUBERNETES_MISSING =
  !process.env.TENURE_TEST_KUBERNETES && 'Linux and micromamba or conda, to install Kubernetes and etcd';

export const kubernetesProgram = (name: string) => join(process.env.TENURE_TEST_KUBERNETES!, name);

export const flags = (given: Record<string, unknown>) =>
  Object.entries(given).map(([name, value]) => `--${name}=${value}`);

/** A real etcd, kube-apiserver and kube-controller-manager on loopback, set up for joins as kubeadm sets them up. */
export class Kubernetes extends ClusterAdmin {
  readonly dir = dataFolder();
  readonly ca = new Authority(this.dir, 'kubernetes');
  tenureToken = '';
  readonly programs: Program[] = [];
  private readonly webhooks: Listener[] = [];

  private constructor(readonly server: string) {
    super();
  }

  /** `alsoAt` has more addresses for its certificate. After `gracePeriod` of silence, a Node is not Ready. */
  static async start(
    apiServerFlags: Record<string, unknown> = {},
    { alsoAt = [] as string[], gracePeriod = '20s' } = {},
  ) {
    const port = await freePort();
    const cluster = new Kubernetes(`https://127.0.0.1:${port}`);
    await cluster.run(port, apiServerFlags, alsoAt, gracePeriod);
    return cluster;
  }

  /** Starts more of Kubernetes' controllers. */
  control(controllers: string) {
    const kubeconfig = join(this.dir, 'admin');
    this.spawn('kube-controller-manager', {
      kubeconfig,
      'secure-port': 0,
      'leader-elect': false,
      controllers,
      'kube-api-qps': 200,
    });
  }

  /** Adds CustomResourceDefinitions, and waits until they are served. */
  async define(definitions: Json[]) {
    for (const each of definitions) {
      await this.admin.apply(
        `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${each.metadata.name}`,
        each,
      );
    }
    for (const { spec } of definitions) {
      await eventually(() =>
        this.admin.list(`/apis/${spec.group}/${spec.versions[0].name}/${spec.names.plural}`),
      );
    }
  }

  /** Kills the API server, does what is given, and starts it again. */
  async crash(meanwhile: () => unknown) {
    const server = this.programs.findLast(({ child }) => child.spawnfile.endsWith('kube-apiserver'))!;
    await server.stop('SIGKILL');
    await meanwhile();
    this.programs.push(
      new Program(server.child.spawnfile, server.child.spawnargs.slice(1), { env: { GOGC: '400' } }),
    );
    await eventually(() => this.admin.text('/readyz', {}));
  }

  async kubectl(args: string, input?: object | string) {
    const all = [
      '--kubeconfig',
      join(this.dir, 'admin'),
      '--cache-dir',
      join(this.dir, 'cache'),
      ...args.split(' '),
    ];
    const { status, stdout, stderr } = await new Program(kubernetesProgram('kubectl'), all, {
      input: typeof input === 'string' ? input : JSON.stringify(input),
    }).ended;
    if (status !== 0) throw new Error(stderr);
    return stdout;
  }

  /** Has an admission webhook answer 429 to the evictions of a pod. Returns the function that lets them through. */
  async deferEviction(pod: string, message: string) {
    let defers = true;
    const webhook = await listen(async ({ body }) => {
      const { apiVersion, kind, request } = JSON.parse(body);
      const response = {
        uid: request.uid,
        allowed: !defers,
        ...(defers && { status: { code: 429, message } }),
      };
      return json(200, { apiVersion, kind, response });
    }, this.ca.issue('/CN=webhook'));
    this.webhooks.push(webhook);
    await this.create('/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations', {
      metadata: { name: pod },
      webhooks: [
        {
          name: 'defer.example.com',
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          clientConfig: { url: webhook.url, caBundle: btoa(this.ca.cert) },
          rules: [
            { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods/eviction'] },
          ],
          matchConditions: [{ name: 'pod', expression: `request.name == '${pod}'` }],
        },
      ],
    });
    return () => void (defers = false);
  }

  /** Every request that Tenure has made, from the API server's audit log. */
  requests(): { verb: string; requestURI: string; responseStatus?: { code: number } }[] {
    return readFileSync(join(this.dir, 'audit'), 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  }

  async stop() {
    await Promise.all(this.programs.map((program) => program.stop('SIGKILL')));
    await Promise.all(this.webhooks.map((webhook) => webhook.close()));
    rmSync(this.dir, { recursive: true, force: true });
  }

  private file(name: string, content: string) {
    writeFileSync(join(this.dir, name), content);
    return join(this.dir, name);
  }

  private spawn(name: string, given: Record<string, unknown>) {
    this.programs.push(new Program(kubernetesProgram(name), flags(given), { env: { GOGC: '400' } }));
  }

  private async run(
    port: number,
    apiServerFlags: Record<string, unknown>,
    alsoAt: string[],
    gracePeriod: string,
  ) {
    const [client, peer] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
    this.spawn('etcd', {
      'data-dir': join(this.dir, 'etcd'),
      'listen-client-urls': client,
      'advertise-client-urls': client,
      'listen-peer-urls': peer,
      'initial-advertise-peer-urls': peer,
      'initial-cluster': `default=${peer}`,
    });
    const serving = this.ca.issue('/CN=kube-apiserver', '127.0.0.1', ...alsoAt);
    const accountKey = this.file('accounts.key', newKey());
    const auditRules = [{ level: 'Metadata', users: ['system:serviceaccount:kube-system:tenure'] }];
    this.spawn('kube-apiserver', {
      'etcd-servers': client,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'tls-cert-file': serving.certFile,
      'tls-private-key-file': serving.keyFile,
      'client-ca-file': this.ca.certFile,
      'token-auth-file': this.file('tokens', `${this.adminToken},admin,admin,system:masters\n`),
      'enable-bootstrap-token-auth': true,
      'authorization-mode': 'Node,RBAC',
      'enable-admission-plugins': 'NodeRestriction',
      'service-account-issuer': this.server,
      'service-account-key-file': accountKey,
      'service-account-signing-key-file': accountKey,
      'service-cluster-ip-range': '10.96.0.0/24',
      'audit-log-path': join(this.dir, 'audit'),
      'audit-policy-file': this.file(
        'audit-policy',
        stringify({
          apiVersion: 'audit.k8s.io/v1',
          kind: 'Policy',
          omitStages: ['RequestReceived'],
          rules: auditRules,
        }),
      ),
      ...apiServerFlags,
    });
    const kubeconfig = this.file('admin', this.kubeconfig(this.adminToken));
    await until(() =>
      this.find(
        '/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/rolebindings/system:controller:token-cleaner',
      ),
    );
    this.spawn('kube-controller-manager', {
      kubeconfig,
      'secure-port': 0,
      'leader-elect': false,
      controllers:
        'csrapproving,csrsigning,nodelifecycle,disruption,replicaset,serviceaccount,serviceaccount-token',
      'cluster-signing-cert-file': this.ca.certFile,
      'cluster-signing-key-file': this.ca.keyFile,
      'service-account-private-key-file': accountKey,
      'node-monitor-period': '1s',
      'node-monitor-grace-period': gracePeriod,
      'kube-api-qps': 200,
    });

    const subjects = ['kubeadm', 'rke2', 'k3s'].map((each) => ({
      kind: 'Group',
      name: `system:bootstrappers:${each}:default-node-token`,
    }));
    for (const role of [
      'system:node-bootstrapper',
      'system:certificates.k8s.io:certificatesigningrequests:nodeclient',
    ]) {
      await this.create('/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', {
        metadata: { name: `join:${role}` },
        roleRef: { kind: 'ClusterRole', name: role },
        subjects,
      });
    }
    await eventually(() => this.kubectl(`apply -f ${join(ROOT, 'deploy/cluster-access.yaml')}`));
    this.tenureToken = atob(
      await until(
        async () => (await this.find('/api/v1/namespaces/kube-system/secrets/tenure-token')).data?.token,
      ),
    );
    await until(() => this.find('/api/v1/namespaces/default/serviceaccounts/default'));
  }
}
