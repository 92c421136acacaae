import { execFileSync, spawnSync } from 'node:child_process';
import { createHash, X509Certificate } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import which from 'which';
import { parse } from 'yaml';
import { quote } from '../../io/shell';
import { joinAddress } from '../../kubernetes/join/address';
import { render } from '../../kubernetes/join/render';
import type { JoinRequest } from '../../kubernetes/join/request';
import { kubeadmJoin } from '../../kubernetes/kubeadm/join';
import { rancherJoin } from '../../kubernetes/rancher/join';
import { settingsIn } from '../../kubernetes/rancher/server-settings';
import { KUBERNETES_MISSING, kubernetesProgram } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { Authority, newKey } from '../support/pki';

const dir = mkdtempSync(join(tmpdir(), 'tenure-test-'));
const ca = new Authority(dir, 'ca');
afterAll(() => rmSync(dir, { recursive: true }));

const reference = { secret: 'any' };
const request = (more: Partial<JoinRequest> = {}): JoinRequest => ({
  name: '0x10',
  uid: '11111111-2222-3333-4444-555555555555',
  roles: ['worker'],
  node: {
    labels: { tier: 'no', 'node-role.kubernetes.io/gpu': '' },
    taints: [{ key: 'gpu', value: 'yes', effect: 'NoSchedule' }],
    kubeletArgs: { 'max-pods': 42, 'eviction-hard': 'memory.available<1Gi' },
  },
  cluster: { distribution: 'kubeadm', kubeconfig: reference, certificates: {}, etcd: {} } as never,
  address: '127.0.0.1:6443',
  ca: ca.cert,
  version: 'v1.34.3',
  token: 'abcdef.0123456789abcdef',
  secret: async () => newKey(),
  ...more,
});

function saved(content: string) {
  writeFileSync(join(dir, 'file'), content);
  return join(dir, 'file');
}

describeUnlessMissing(KUBERNETES_MISSING, 'kubeadm config validate', () => {
  test.each([
    ['v1.34.3', 'worker', 'v1beta4'],
    ['v1.34.3', 'control-plane', 'v1beta4'],
    ['v1.30.9', 'worker', 'v1beta3'],
  ] as const)('accepts the join of a %s %s, in %s', async (version, role, apiVersion) => {
    const { content } = (await kubeadmJoin(request({ version, roles: [role] }))).files[0]!;
    // Left out, the address would be looked for among this machine's routes.
    const config = content.replace(
      'controlPlane: {}',
      'controlPlane: { localAPIEndpoint: { advertiseAddress: 192.0.2.1 } }',
    );
    const { stdout, stderr } = spawnSync(
      kubernetesProgram('kubeadm'),
      ['config', 'validate', '--config', saved(config)],
      { encoding: 'utf8' },
    );
    expect(stdout || stderr).toBe('ok\n');
    expect(content).toContain(apiVersion);
    expect(content).not.toContain('node-role.kubernetes.io/gpu');
    expect(content).toMatch(/max-pods"?(: |\s+value: )"42"/);
  });

  test("accepts a machine's own settings, which are laid under Tenure's", async () => {
    const joinConfig = {
      nodeRegistration: { name: 'other', ignorePreflightErrors: ['Swap'] },
      timeouts: { discovery: '1m' },
    };
    const { content } = (await kubeadmJoin(request({ node: { joinConfig } }))).files[0]!;
    const args = ['config', 'validate', '--config', saved(content)];
    expect(execFileSync(kubernetesProgram('kubeadm'), args, { encoding: 'utf8' })).toBe('ok\n');
    expect(parse(content)).toMatchObject({
      ...joinConfig,
      nodeRegistration: { name: '0x10', ignorePreflightErrors: ['Swap'] },
    });
  });
});

describeUnlessMissing(!which.sync('cloud-init', { nothrow: true }) && 'cloud-init', 'cloud-init', () => {
  /** Has cloud-init's own code take the message apart, and merge its configuration. */
  function digest(userData: string) {
    const program = `
import json, sys, types
from cloudinit import handlers, user_data
from cloudinit.handlers.cloud_config import CloudConfigPartHandler
paths = types.SimpleNamespace(get_ipath=lambda name: None, get_ipath_cur=lambda name: "", get_cpath=lambda name=None: "", lookups={})
config, parts = CloudConfigPartHandler(paths), []
def take(_, filename, payload, headers):
    parts.append(dict(type=headers["Content-Type"].split(";")[0], filename=filename, payload=payload))
    if parts[-1]["type"] == "text/cloud-config": config._merge_part(payload, headers)
config.cloud_buf = {}
handlers.walk(user_data.UserDataProcessor(paths).process(sys.stdin.buffer.read()), take, None)
print(json.dumps(dict(parts=parts, config=config.cloud_buf)))`;
    const python = /^#!(\S+)/.exec(readFileSync(which.sync('cloud-init'), 'utf8'))![1]!;
    return JSON.parse(execFileSync(python, ['-c', program], { input: userData, encoding: 'utf8' }));
  }

  test("keeps the user's own files and commands beside the join's, and its schema accepts the whole", async () => {
    const own =
      '#cloud-config\nwrite_files: [{ path: /etc/motd, content: "é $HOME <&>" }]\nruncmd: [[echo, "--boundary"]]\n';
    const { parts, config } = digest(render('cloud-init', own, await kubeadmJoin(request()))!);
    expect(config.write_files.map(({ path }: { path: string }) => path)).toEqual([
      '/etc/motd',
      '/etc/kubernetes/tenure-join.yaml',
    ]);
    expect([config.write_files[0].content, config.runcmd]).toEqual(['é $HOME <&>', [['echo', '--boundary']]]);
    expect(parts.at(-1)).toMatchObject({ type: 'text/x-shellscript', filename: 'zz-tenure-join' });
    expect(
      execFileSync(
        'cloud-init',
        ['schema', '--config-file', saved(`#cloud-config\n${JSON.stringify(config)}`)],
        { encoding: 'utf8' },
      ),
    ).toMatch(/^Valid/);
  });

  test.each([
    ['a script', (script: string) => script],
    [
      'a multipart message',
      (script: string) =>
        `Content-Type: multipart/mixed; boundary="b"\n\n--b\nContent-Type: text/x-shellscript\n\n${script}\n--b--\n`,
    ],
  ])('gets %s byte for byte, to run before the join', async (_, wrap) => {
    const script = `#!/bin/bash\necho "a" 'b' $(date) \\\n`;
    const scripts = digest(render('cloud-init', wrap(script), await kubeadmJoin(request()))!).parts.filter(
      ({ type }: { type: string }) => type === 'text/x-shellscript',
    );
    expect(scripts).toMatchObject([{ payload: script }, { filename: 'zz-tenure-join' }]);
    expect(scripts[0].filename < scripts[1].filename).toBe(true);
  });
});

describe('RKE2 and k3s', () => {
  const joinOf = async (distribution: string, more: Partial<JoinRequest>) => {
    const { files, script } = await rancherJoin(
      request({
        cluster: { distribution, serverToken: reference } as never,
        secret: async () => 'secret\n',
        ...more,
      }),
    );
    return { config: parse(files[0]!.content, { version: '1.1' }), script };
  };
  const sha256 = (data: string | Buffer) => createHash('sha256').update(data).digest('hex');

  test.each([
    ['rke2', ['worker'], 'rke2-agent', []],
    [
      'rke2',
      ['etcd'],
      'rke2-server',
      ['disable-apiserver', 'disable-controller-manager', 'disable-scheduler'],
    ],
    ['k3s', ['control-plane'], 'k3s', ['disable-etcd']],
    ['k3s', ['worker', 'control-plane', 'etcd'], 'k3s', []],
  ] as const)('%s in the roles %j starts %s, without %j', async (distribution, roles, unit, disabled) => {
    const { config, script } = await joinOf(distribution, { roles: [...roles] });
    expect(Object.keys(config).filter((key) => key.startsWith('disable'))).toEqual(disabled);
    expect([config['node-name'], config['node-taint+'].length]).toEqual([
      '0x10',
      (roles as readonly string[]).includes('worker') ? 1 : 2,
    ]);
    expect(script).toContain(`systemctl enable ${unit}\n`);
  });

  test.each(['rke2', 'k3s'])(
    "%s gets a machine's kubelet arguments and its own settings",
    async (distribution) => {
      const node = { kubeletArgs: { 'max-pods': 42 }, joinConfig: { 'node-ip': '192.0.2.7', selinux: true } };
      expect((await joinOf(distribution, { node })).config).toMatchObject({
        ...node.joinConfig,
        'kubelet-arg+': ['max-pods=42'],
      });
    },
  );

  test("a server gets the cluster's settings: those of its oldest server, under the Cluster's own", async () => {
    const noted = ['server', '--cni', 'multus', '--cni', 'cilium', '--disable', 'rke2-ingress-nginx'];
    const inherited = settingsIn([
      ...noted,
      '--token',
      '********',
      '--cluster-cidr',
      '10.1.0.0/16',
      '--disable-kube-proxy',
    ]);
    const cluster = {
      distribution: 'rke2',
      serverToken: reference,
      serverConfig: { 'cluster-cidr': '10.2.0.0/16' },
    } as never;
    expect(
      (await joinOf('rke2', { roles: ['control-plane', 'etcd'], inherited, cluster })).config,
    ).toMatchObject({
      cni: ['multus', 'cilium'],
      disable: ['rke2-ingress-nginx'],
      'disable-kube-proxy': true,
      'cluster-cidr': '10.2.0.0/16',
      token: expect.stringMatching(/^K10/),
    });
    expect((await joinOf('rke2', { cluster })).config).not.toHaveProperty('cluster-cidr');
  });

  test("a kubelet is told of the cluster's cloud controller", async () => {
    const cluster = (distribution: string) => ({ distribution, cloudProvider: 'external' }) as never;
    expect((await joinOf('rke2', { cluster: cluster('rke2') })).config['cloud-provider-name']).toBe(
      'external',
    );
    const { content } = (await kubeadmJoin(request({ cluster: cluster('kubeadm') }))).files[0]!;
    expect(parse(content).nodeRegistration.kubeletExtraArgs).toContainEqual({
      name: 'cloud-provider',
      value: 'external',
    });
  });

  test("a token pins the CA: by its file's hash, or by its root's if there is a chain", async () => {
    expect((await joinOf('k3s', { token: undefined })).config.token).toBe(
      `K10${sha256(ca.cert)}::server:secret`,
    );
    const chain = ca.issue('/CN=intermediate').cert + ca.cert;
    expect((await joinOf('k3s', { ca: chain })).config.token).toBe(
      `K10${sha256(new X509Certificate(ca.cert).raw)}::abcdef.0123456789abcdef`,
    );
  });
});

test.each([
  ['kubeadm', undefined, 'https://api.example', 'api.example:443'],
  ['kubeadm', 'lb.example', 'https://api.example', 'lb.example:6443'],
  ['k3s', undefined, 'https://[::1]:6443', '[::1]:6443'],
  ['rke2', undefined, 'https://api.example:6443', 'api.example:9345'],
  ['rke2', 'https://lb.example:443/', 'https://api.example:6443', 'lb.example:443'],
])('%s with the join address %s and the server %s joins at %s', (distribution, given, server, expected) => {
  expect(joinAddress({ distribution, joinAddress: given } as never, { server } as never)).toBe(expected);
});

test('any text stays one word in a shell', () => {
  const text = fc.string({ unit: fc.constantFrom(...`'"\\$\`;&|()<>*#! \n\tax%é`) });
  const property = fc.property(
    text,
    (word) => execFileSync('sh', ['-c', `printf %s ${quote(word)}`], { encoding: 'utf8', cwd: dir }) === word,
  );
  fc.assert(property, { seed: 1, numRuns: 100 });
});
