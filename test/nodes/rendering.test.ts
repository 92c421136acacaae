import { execFileSync, spawnSync } from 'node:child_process';
import { createHash, createPrivateKey, X509Certificate } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import which from 'which';
import { parse } from 'yaml';
import { syncNodes } from '../../activities/nodes/sync';
import { Secrets } from '../../io/secrets';
import { quote } from '../../io/shell';
import { resolveUserData } from '../../io/user-data';
import { distributionOf } from '../../kubernetes/distributions';
import { joinAddress } from '../../kubernetes/join/address';
import { handoverOf, prepareJoin } from '../../kubernetes/join/prepare';
import { render, userDataFault } from '../../kubernetes/join/render';
import type { JoinRequest } from '../../kubernetes/join/request';
import { kubeadmJoin } from '../../kubernetes/kubeadm/join';
import { interimCertificate } from '../../kubernetes/kubeadm/serving-certificate';
import { rancherJoin } from '../../kubernetes/rancher/join';
import { settingsIn } from '../../kubernetes/rancher/server-settings';
import { ssh } from '../../providers/ssh';
import { startServer } from '../stand-ins/rancher/server';
import { KUBERNETES_MISSING, kubernetesProgram } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { Authority, newKey } from '../support/pki';
import { assertProperty } from '../support/properties';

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

function saved(content: string | Buffer) {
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
    ...['From nobody Thu Jan  1 00:00:00 2030', 'From: ops@example.com\nSubject: a long\n one'].map(
      (start) =>
        [
          `a message that begins with ${start.split(' ')[0]}`,
          (script: string) =>
            `${start}\nContent-Type: multipart/mixed; boundary="b"\nMIME-Version: 1.0\n\n--b\nContent-Type: text/x-shellscript\n\n${script}\n--b--\n`,
        ] as [string, (script: string) => string],
    ),
  ])('gets %s byte for byte, to run before the join', async (_, wrap) => {
    const script = `#!/bin/bash\necho "a" 'b' $(date) \\\n`;
    expect(userDataFault(wrap(script), 'cloud-init', true)).toBeUndefined();
    const scripts = digest(render('cloud-init', wrap(script), await kubeadmJoin(request()))!).parts.filter(
      ({ type }: { type: string }) => type === 'text/x-shellscript',
    );
    expect(scripts).toMatchObject([{ payload: script }, { filename: 'zz-tenure-join' }]);
    expect(scripts[0].filename < scripts[1].filename).toBe(true);
  });
});

describe('user data in a secret', () => {
  const script = '#!/bin/sh\necho é\n';
  const resolved = (content: string | Buffer) =>
    resolveUserData({ secret: basename(saved(content)) }, new Secrets(dir, dir));

  test('may be gzipped', async () => expect(await resolved(gzipSync(script))).toBe(script));

  test.each([
    ['empty', '', 'is empty'],
    ['blank', '\uFEFF \r\n', 'is empty'],
    ['empty once unpacked', gzipSync(''), 'is empty'],
    ['gzipped and cut short', gzipSync(script).subarray(0, -6), 'cannot be unpacked'],
    ['too large once unpacked', gzipSync(Buffer.alloc(2 ** 20, '#')), 'over the 64 KiB'],
    ['no text once unpacked', gzipSync(Buffer.of(0xff)), 'is not UTF-8'],
  ])('that is %s is refused', async (_, content, words) => {
    await expect(resolved(content)).rejects.toMatchObject({
      reason: 'InvalidSpec',
      message: expect.stringContaining(words),
    });
  });
});

describe.each(['kubeadm', 'rke2', 'k3s'])(
  'a server of a %s cluster that Tenure has not founded',
  (distribution) => {
    const key = newKey();
    const secret = key.split('\n')[1]!;
    const spec = { ...request().cluster, distribution, serverToken: reference, version: undefined };
    const api = {
      kubeconfig: { server: 'https://api.example', tls: { ca: ca.cert } },
      list: async () => ({ items: [] }),
      find: async () => ({
        metadata: { labels: { 'tenure/uid': 'u' } },
        data: { 'token-secret': btoa('join') },
      }),
    };
    const client = { api: async () => api, apiFor: async () => api };
    const lines = async () => (distribution === 'kubeadm' ? key : secret);
    const sources = { clusters: { of: () => client, secrets: { lines } } } as never;
    const ref = (id = 'c') =>
      ({ name: 'a', uid: 'u', roles: ['control-plane'], version: 'v1.34.3', cluster: { id, spec } }) as never;
    const script = async (delivery: object) =>
      render('script', undefined, await prepareJoin(ref(), undefined, sources, delivery))!;

    test('has the same user data each time, and gets its keys only by the handover', async () => {
      expect(await script({})).toBe(await script({}));
      expect(await script({})).not.toContain(secret);
      expect((await handoverOf(ref(), sources)).payload).toContain(secret);
    });

    test("has nothing in its user data that confirms a guess at its keys without the cluster's ID", async () => {
      const [own, guessed] = await Promise.all(['c', 'other'].map((id) => handoverOf(ref(id), sources)));
      expect(guessed!.secret).not.toEqual(own!.secret);
      expect(guessed!.payload).not.toBe(own!.payload);
    });

    test('gets its keys with its join on an ssh host, which then listens for nothing', async () => {
      expect(await script(ssh)).toContain(secret);
      expect(await script(ssh)).not.toContain('s_server');
    });
  },
);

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
    });
    expect((await joinOf('rke2', { cluster })).config).not.toHaveProperty('cluster-cidr');
  });

  describe.each(['rke2', 'k3s'] as const)('a server of %s', (distribution) => {
    /** The configuration of a server that joins these. */
    async function configBeside(servers: object[], spec: object) {
      const cluster = { distribution, serverToken: reference, ...spec } as never;
      const api = { list: async () => ({ items: servers }) } as never;
      const joining = request({ roles: ['control-plane', 'etcd'], cluster });
      return (await distributionOf(cluster).join(joining, api)).files[0]!.content;
    }

    test('that restores the cluster has no server URL, with which it would refuse, also if its host names one', async () => {
      const cluster = { distribution, serverToken: reference } as never;
      const restoring = request({ roles: ['control-plane', 'etcd'], cluster, restores: { revision: 1 } });
      const { files, script } = await rancherJoin(restoring, true);
      const flags = / server (--cluster-reset.*)/.exec(script)![1]!.split(' ');
      const joined = await configBeside([], {});
      expect(() => startServer(distribution, joined, ['--cluster-reset'])).toThrow('server URL is set');
      expect(() => startServer(distribution, joined, flags)).not.toThrow();
      expect(() => startServer(distribution, files[0]!.content, flags)).not.toThrow();
    });

    test("inherits the cluster's own settings, but none that was removed from serverConfig", async () => {
      const original = startServer(distribution, 'cluster-domain: corp.example');
      const serverConfig = { disable: ['metrics-server'] };
      const second = startServer(distribution, await configBeside([original], { serverConfig }));
      const third = parse(await configBeside([second], {}));
      expect([third['cluster-domain'], third.disable]).toEqual(['corp.example', undefined]);
    });

    test('does not inherit a removed setting from a server that an earlier release has joined', async () => {
      const { metadata } = startServer(
        distribution,
        'cluster-domain: corp.example\ndisable: [metrics-server]',
      );
      const labels = { 'tenure/uid': 'u', 'node-role.kubernetes.io/control-plane': 'true' };
      const node = { metadata: { ...metadata, name: 'old', labels } };
      const api = {
        patch: async (_node: unknown, _path: string, change: typeof node) =>
          Object.assign(labels, change.metadata.labels),
      };
      const machine = {
        metadata: { name: 'old', uid: 'u' },
        spec: { roles: ['control-plane'] },
        status: { phase: 'Running' },
        footprint: { cluster: { spec: { distribution, serverConfig: { disable: ['metrics-server'] } } } },
      };
      const sync = () =>
        syncNodes({ client: { api: async () => api }, nodes: new Map([['old', node]]) } as never, [
          machine as never,
        ]);
      expect([await sync(), await sync()]).toEqual([[''], []]);
      const next = parse(await configBeside([node], {}));
      expect([next['cluster-domain'], next.disable]).toEqual(['corp.example', undefined]);
    });

    test('in a managed cluster has only what its manifests say', async () => {
      const founder = startServer(distribution, 'disable: [metrics-server]');
      const managed = { endpoint: { host: 'api.example' }, network: {} };
      expect(parse(await configBeside([founder], managed))).not.toHaveProperty('disable');
    });
  });

  test.each<[object, object, string[]]>([
    [{ endpoint: { host: 'api.example' } }, {}, ['true']],
    [{ endpoint: { host: 'api.example' }, servingCertificates: 'ignore' }, {}, []],
    [{ endpoint: { host: 'api.example' } }, { 'rotate-server-certificates': false }, ['false']],
    [{ endpoint: { host: 'api.example' } }, { 'tls-cert-file': '/etc/own.crt' }, []],
    [{}, {}, []],
  ])(
    'a kubelet of the cluster %j, with %j, asks for a serving certificate: %j',
    async (spec, kubeletArgs, values) => {
      const cluster = { distribution: 'kubeadm', ...spec };
      const { content } = (await kubeadmJoin(request({ cluster, node: { kubeletArgs } } as never))).files[0]!;
      const flags: Record<string, string>[] = parse(content).nodeRegistration.kubeletExtraArgs;
      expect(
        flags.filter(({ name }) => name === 'rotate-server-certificates').map(({ value }) => value),
      ).toEqual(values);
    },
  );

  describe('a kubelet whose KubeletConfiguration names a certificate asks for none', () => {
    const cluster = { distribution: 'kubeadm', endpoint: { host: 'api.example' }, network: {} } as never;
    const [OWN, NONE] = ['tlsCertFile: /etc/own.crt\n', '# tlsCertFile: /etc/own.crt\nmaxPods: 50\n'];
    const asks = (config: string) => /rotate-server-certificates"\s+value: "true"/.test(config);

    test.each([OWN, NONE])("if that is the cluster's, or its snapshot's: %j", async (kubelet) => {
      const { join: joinHost, found } = distributionOf(cluster);
      const api = { find: async (path: string) => path.endsWith('/kubelet-config') && { data: { kubelet } } };
      const restores = { revision: 1, settings: { kubelet } };
      for (const { files } of [
        await joinHost(request({ cluster }), api as never),
        await found(request({ cluster, roles: ['control-plane'], restores })),
      ]) {
        expect(asks(files[0]!.content)).toBe(kubelet === NONE);
      }
    });

    test.each(['kubeletconfiguration0+merge.yaml', '10-own.conf'])(
      "if that is the host's %s",
      async (name) => {
        const folder = mkdtempSync(join(dir, 'own '));
        const kubeletArgs = { 'cert-dir': folder, 'config-dir': folder };
        const asking = request({
          cluster,
          node: { kubeletArgs, joinConfig: { patches: { directory: folder } } },
        });
        const file = join(folder, 'join.yaml');
        for (const settings of [OWN, NONE]) {
          writeFileSync(join(folder, name), settings);
          writeFileSync(file, (await kubeadmJoin(asking)).files[0]!.content);
          execFileSync('sh', ['-euc', interimCertificate(asking, file).join('\n')]);
          expect(asks(readFileSync(file, 'utf8'))).toBe(settings === NONE);
        }
      },
    );
  });

  test.each(['v1.30.9', 'v1.34.3'])(
    'a kubelet of %s can serve while its request is pending, or else does not ask',
    async (version) => {
      const [folder, file] = [join(dir, version), join(dir, `${version}.yaml`)];
      const asking = request({
        version,
        cluster: { distribution: 'kubeadm', endpoint: { host: 'api.example' } } as never,
        node: { kubeletArgs: { 'fail-swap-on': true, 'cert-dir': folder } },
      });
      const { files, script } = await kubeadmJoin(asking);
      const { path, content } = files[0]!;
      expect(script.split('systemctl enable kubelet')[0]).toContain(
        interimCertificate(asking, path).join('\n'),
      );
      const configAfter = (first: string) => {
        writeFileSync(file, content);
        execFileSync('sh', ['-euc', [first, ...interimCertificate(asking, file)].join('\n')]);
        return readFileSync(file, 'utf8');
      };

      expect(configAfter('')).toBe(content);
      const [cert, key] = ['crt', 'key'].map((ending) => readFileSync(`${folder}/kubelet-server.${ending}`));
      const certificate = new X509Certificate(cert!);
      expect(certificate.checkPrivateKey(createPrivateKey(key!))).toBe(true);
      expect(certificate.subject).not.toContain('system:node');
      expect(configAfter('openssl() { return 127; }')).toBe(
        content.replace(/(rotate-server-certificates[^]*?)"true"/, '$1"false"'),
      );
    },
  );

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

  test.each(['worker', 'etcd'] as const)(
    'a %s is given no agent token that is the server token',
    async (role) => {
      const given = async (token: string) =>
        (await joinOf('rke2', { roles: [role], node: { joinConfig: { 'agent-token': token } } })).config[
          'agent-token'
        ];
      expect(await Promise.all(['secret', 'K10abc::node:secret', 'another'].map(given))).toEqual([
        undefined,
        undefined,
        'another',
      ]);
    },
  );

  test("a token pins the CA: by its file's hash, or by its root's if there is a chain", async () => {
    const cluster = { distribution: 'k3s', serverToken: reference } as never;
    const [file] = await distributionOf(cluster).givenKeyFiles(
      request({ cluster, secret: async () => 'secret\n' }),
    );
    expect(parse(file!.content).token).toBe(`K10${sha256(ca.cert)}::server:secret`);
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
  assertProperty(property);
});
