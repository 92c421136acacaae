// The parts of a takeover and of an upgrade in place that real programs can check without a cluster.
import { execFileSync, spawnSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { systemClock } from '../../io/clock';
import type { KubeApi } from '../../kubernetes/api';
import { upgradeScript } from '../../kubernetes/in-place';
import { clusterConfiguration } from '../../kubernetes/kubeadm/config';
import { filesOf, unrecordedSettings } from '../../kubernetes/kubeadm/flags';
import { isPair, issueClientCertificate, newKey, publicKeyOf } from '../../kubernetes/managed/certificates';
import type { Node, Pod } from '../../kubernetes/objects';
import { agentTokenFiles, readSettings } from '../../kubernetes/rancher/takeover';
import { readHostFiles, writeMissingFiles } from '../../kubernetes/takeover/host-files';
import { openFiles, readFilesByPod, SEAL_FILES } from '../../kubernetes/takeover/key-pod';
import { whatWouldBeLost } from '../../kubernetes/takeover/new-hosts';
import { addedAmong } from '../../kubernetes/takeover/static-pods';
import { holderOfEndpoint } from '../../model/cluster/managed/own-address';

const folder = mkdtempSync(join(tmpdir(), 'tenure-takeover-'));
afterAll(() => rmSync(folder, { recursive: true }));

function write(name: string, content: string) {
  writeFileSync(join(folder, name), content, { mode: 0o700 });
  return join(folder, name);
}

test("the pod that fetches keys prints nothing that can be read without Tenure's key", async () => {
  const [key, contents] = [await newKey(), [await newKey(), 'K10abc::server:secret\n']];
  const files = contents.map((content, index) => write(`file-${index}`, content));
  const env = { PUBLIC_KEY: publicKeyOf(key), PATH: '/usr/bin:/bin', OPENSSL_CONF: '/dev/null' };
  const run = (...paths: string[]) =>
    spawnSync('/bin/sh', ['-c', SEAL_FILES, 'sh', ...paths], { env, encoding: 'utf8' });

  const { stdout } = run(...files);
  expect(openFiles(stdout, key)).toEqual(contents);
  expect(() => openFiles(stdout, contents[0]!)).toThrow();
  expect(openFiles(run('/no/one', files[0]!, '/no/other').stdout, key)).toEqual(['', contents[0], '']);
});

test('that pod mounts the folder of each file, and is deleted afterwards', async () => {
  const paths = [write('one', 'first'), '/etc/passwd'];
  let [log, isThere] = ['', false];
  function run({ spec: { containers, volumes } }: Pod) {
    const { command, env, volumeMounts } = containers[0]!;
    const onHost = (path: string) => {
      const { name } = volumeMounts!.find(({ mountPath }) => mountPath === dirname(path))!;
      return join(volumes!.find((each) => each.name === name)!.hostPath!.path, basename(path));
    };
    log = execFileSync(command![0]!, [...command!.slice(1, 4), ...command!.slice(4).map(onHost)], {
      env: Object.fromEntries(env!.map(({ name, value }) => [name, value])),
      encoding: 'utf8',
    });
    isThere = true;
  }
  const api = {
    clock: { now: () => 0, sleep: async () => {} },
    find: async () => undefined,
    list: async () => ({ items: [] }),
    call: async (method: string, _path: string, options: { body: Pod }) =>
      method === 'POST' ? run(options.body) : { status: { phase: 'Succeeded' } },
    text: async () => log,
    delete: async () => (isThere = false),
  } as unknown as KubeApi;
  const node = { metadata: { name: 'one' }, status: { images: [{ names: ['pause'] }] } } as Node;
  expect(await readFilesByPod(api, node, paths)).toEqual(paths.map((path) => readFileSync(path, 'utf8')));
  expect(isThere).toBe(false);
});

test("the endpoint is a machine's own address if its Node has it or it comes first, and not if keepalived has lent it", () => {
  const servers = [{ name: 'old', uid: 'a', addresses: ['10.0.0.1', '10.0.0.5'] }];
  const holderAt = (host: string, holder?: object) => {
    const cluster = { metadata: {}, spec: {}, managed: { takeover: { endpoint: { host }, holder } } };
    return holderOfEndpoint(cluster as never, servers)?.name;
  };
  expect([holderAt('10.0.0.1'), holderAt('10.0.0.5'), holderAt('10.9.0.1', servers[0])]).toEqual([
    'old',
    undefined,
    'old',
  ]);
});

test('an ECDSA authority, as RKE2 and k3s make them, signs a client certificate', async () => {
  const [keyFile, certFile] = [join(folder, 'ca.key'), join(folder, 'ca.crt')];
  execFileSync('openssl', ['ecparam', '-name', 'prime256v1', '-genkey', '-noout', '-out', keyFile]);
  execFileSync('openssl', [
    'req',
    '-x509',
    '-key',
    keyFile,
    '-subj',
    '/CN=k3s-client-ca@1',
    '-out',
    certFile,
  ]);
  const [authority, key] = [
    { cert: readFileSync(certFile, 'utf8'), key: readFileSync(keyFile, 'utf8') },
    await newKey(),
  ];
  const cert = await issueClientCertificate(
    authority,
    { user: 'a' },
    key,
    new Date(Date.now() + 60_000),
    systemClock,
  );

  expect(new X509Certificate(cert).verify(new X509Certificate(authority.cert).publicKey)).toBe(true);
  expect([authority, { ...authority, key }, { cert, key: 'no key' }].map(isPair)).toEqual([
    true,
    false,
    false,
  ]);
});

describe("an RKE2 cluster's settings", () => {
  function settingsOf(args: string, roles = ['control-plane', 'etcd'], env = {}) {
    const labels = Object.fromEntries(roles.map((role) => [`node-role.kubernetes.io/${role}`, 'true']));
    const annotations = {
      'rke2.io/node-args': JSON.stringify(`server ${args}`.split(' ')),
      'rke2.io/node-env': JSON.stringify(env),
    };
    const api = { kubeconfig: { server: 'https://api.example:6443' } } as KubeApi;
    return readSettings(api, { distribution: 'rke2' }, [
      { metadata: { labels, annotations } } as unknown as Node,
    ]);
  }

  test('are all kept, but for secrets and what describes one server', async () => {
    const { obstacles, found } = await settingsOf(
      '--token ******** --agent-token ******** --etcd-s3-secret-key ******** --node-ip 10.0.0.1 --server https://a:9345 --cni multus --cni cilium ' +
        '--selinux --kubelet-arg --max-pods=250 --kubelet-arg provider-id=x --profile cis --cluster-cidr 10.1.0.0/16',
    );
    expect([obstacles, found!.endpoint, found!.network]).toEqual([
      [],
      { host: 'api.example', port: 6443, virtualIp: false },
      { pods: '10.1.0.0/16', services: '10.43.0.0/16' },
    ]);
    expect(found!.config).toEqual({
      cni: ['multus', 'cilium'],
      selinux: true,
      'kubelet-arg': '--max-pods=250',
      profile: 'cis',
      'cluster-cidr': '10.1.0.0/16',
    });
    expect(found!.warnings).toEqual([expect.stringContaining("servers' etcd-s3-secret-key.")]);
  });

  test('include those of its environment, and name the files that a new server needs', async () => {
    const { obstacles, found, files } = await settingsOf(
      '--cni calico --write-kubeconfig /root/config --kube-apiserver-arg oidc-ca-file=/in/ca.pem ' +
        '--kube-apiserver-arg audit-log-path=/var/log/audit --kube-apiserver-extra-mount /srv/oidc:/in:ro',
      undefined,
      {
        RKE2_CNI: 'none',
        RKE2_CIS_PROFILE: 'cis',
        RKE2_AUDIT_POLICY_FILE: '/etc/audit.yaml',
        RKE2_TOKEN: '********',
        RKE2_URL: 'https://a',
      },
    );
    expect(found!.config).toMatchObject({ cni: 'calico', profile: 'cis' });
    expect(JSON.stringify(found!.config)).not.toMatch(/token|https/);
    expect([obstacles, files!.paths]).toEqual([[], ['/etc/audit.yaml', '/srv/oidc/ca.pem']]);
  });

  test('include registries.yaml and the certificates that it names, if a server has it', async () => {
    const { files } = await settingsOf('--cni calico');
    const read = (host: Record<string, string>) =>
      readHostFiles(files!, async (paths) => paths.map((path) => host[path] ?? ''));
    const host = {
      '/etc/rancher/rke2/registries.yaml': 'configs:\n  a:\n    tls:\n      ca_file: /srv/ca.pem\n',
      '/srv/ca.pem': 'a certificate',
    };
    expect(await read(host)).toEqual(Object.entries(host).map(([path, content]) => ({ path, content })));
    expect(await read({})).toEqual([]);
  });

  test('include an agent token that is not the server token', () => {
    const filesFor = (password: string) =>
      agentTokenFiles(
        { distribution: 'rke2' },
        `${password},node,node,rke2:agent\nbig,server,server,rke2:server\n`,
      );
    expect(filesFor('"a,b"')).toMatchObject([{ content: 'agent-token: "a,b"\n' }]);
    expect(filesFor('big')).toEqual([]);
  });

  test.each([
    ['--datastore-endpoint ********', 'datastore is external'],
    ['--debug', 'SQLite'],
    ['--data-dir /data', 'data-dir is /data'],
  ])('stand in the way with %s and no etcd', async (args, words) => {
    expect((await settingsOf(args, ['control-plane'])).obstacles.join()).toContain(words);
  });
});

test("kube-vip is carried on with the Lease that it has, and a control plane's other static pods are named", () => {
  const mirror = (name: string, env: object = {}) => ({
    metadata: { name: `${name}-one`, annotations: { 'kubernetes.io/config.mirror': 'x' } },
    spec: {
      nodeName: 'one',
      containers: [
        { image: `${name}:1`, env: Object.entries(env).map(([name, value]) => ({ name, value })) },
      ],
    },
  });
  const env = { address: '10.0.0.5', vip_arp: 'true', vip_interface: 'eno1' };
  const items = [mirror('etcd'), mirror('haproxy'), mirror('kube-vip', { ...env, bgp_peerpass: 'secret' })];
  expect(addedAmong(items as unknown as Pod[], '10.0.0.5')).toEqual({
    kubeVip: {
      image: 'kube-vip:1',
      env: { ...env, vip_leasename: 'plndr-cp-lock', cp_namespace: 'kube-system' },
    },
    others: ['haproxy'],
  });
});

describe("a kubeadm cluster's own settings", () => {
  const flags = (given: object) => Object.entries(given).map(([name, value]) => ({ name, value }));
  const config = {
    apiServer: {
      extraArgs: flags({
        'admission-control-config-file': '/in/admission.yaml',
        'audit-log-path': '/var/log/audit.log',
        'kubelet-certificate-authority': '/etc/kubernetes/pki/ca.crt',
      }),
      extraVolumes: [{ name: 'in', hostPath: '/srv/api/', mountPath: '/in' }],
    },
  };

  test('lead to the files that their flags name, and to those that the files name', async () => {
    const host: Record<string, string> = {
      '/srv/api/admission.yaml':
        'plugins:\n- name: A\n  path: limits.yaml\n- configuration:\n    kubeConfigFile: "/in/hook"\n',
      '/srv/api/limits.yaml': 'path: admission.yaml',
      '/srv/api/hook': 'certificate-authority: /etc/kubernetes/pki/ca.crt',
    };
    const read = () => readHostFiles(filesOf(config), async (paths) => paths.map((path) => host[path]!));
    expect(await read()).toEqual(Object.entries(host).map(([path, content]) => ({ path, content })));
    host['/srv/api/hook'] = 'x'.repeat(300_000);
    await expect(read()).rejects.toThrow('more than');
  });

  test('replace no file that a new host has already', () => {
    const paths = [write('own', 'newer'), join(folder, "it's/missing")];
    const list = join(folder, 'list');
    execFileSync('sh', [
      '-ec',
      writeMissingFiles(
        paths.map((path) => ({ path, content: 'kept' })),
        list,
      ).join('\n'),
    ]);
    expect([...paths, list].map((path) => readFileSync(path, 'utf8'))).toEqual([
      'newer',
      'kept',
      `${paths[1]}\n`,
    ]);
  });

  test('are told from the flags that somebody has edited into a manifest', () => {
    const command =
      'kube-apiserver --secure-port=6443 --authorization-mode=Node,RBAC --audit-log-path=/a --profiling=false --enable-admission-plugins=AlwaysPullImages';
    const pod = { spec: { containers: [{ name: 'kube-apiserver', command: command.split(' ') }] } } as Pod;
    expect(unrecordedSettings(config, [pod, pod])).toEqual([
      'kube-apiserver --profiling',
      'kube-apiserver --enable-admission-plugins',
    ]);
  });

  test('stand in the way with each volume that is edited in, or that Tenure takes no file from', () => {
    const paths = ['/etc/kubernetes/pki', '/etc/ssl/certs', '/srv/api/', '/var/log', '/run/kms', '/srv/oidc'];
    const container = {
      name: 'kube-apiserver',
      command: ['kube-apiserver', '--oidc-ca-file=/srv/oidc/ca.pem'],
      volumeMounts: paths.map((path) => ({ name: path, mountPath: path })),
    };
    const volumes = paths.map((path) => ({ name: path, hostPath: { path } }));
    const pods = [{ spec: { containers: [container], volumes } } as Pod];
    expect(unrecordedSettings(config, pods).slice(1)).toEqual(
      paths.slice(3).map((path) => `kube-apiserver's volume ${path}`),
    );
    const files = filesOf(config, pods);
    expect(files).toMatchObject({
      paths: ['/srv/api/admission.yaml', '/srv/oidc/ca.pem'],
      volumes: ['/run/kms'],
    });

    const lostWith = (template: object, annotations?: object) =>
      whatWouldBeLost([{ metadata: { annotations }, spec: { template } } as never], {
        ...files,
        unrecorded: [],
        staticPods: [],
      });
    expect(lostWith({})).toEqual([expect.stringContaining('may lack /run/kms')]);
    expect(lostWith({ userData: 'kms --listen /run/kms/socket' })).toEqual([]);
    expect(lostWith({}, { 'tenure/host-files': '/a, /run/kms' })).toEqual([]);
  });

  test('stay when clusterConfig sets other flags', () => {
    const added = flags({ 'audit-log-path': '-', v: '2' });
    const spec = {
      takeover: { config },
      clusterConfig: { apiServer: { extraArgs: added } },
      endpoint: { host: 'a', port: 1 },
      network: {},
    };
    const [first, , last] = config.apiServer.extraArgs;
    expect(clusterConfiguration(spec as never, 'v1.34.3')).toMatchObject({
      apiServer: { extraArgs: [first, last, ...added] },
    });
  });
});

describe('the script that upgrades a k3s server', () => {
  function run(install: string, onlyRenews = false) {
    write('version', 'v1.33.4+k3s1');
    write(
      'k3s',
      '#!/bin/sh\n[ $1 = --version ] && echo "k3s version $(cat version) (abc)" || echo "k3s $*"\n',
    );
    write('systemctl', '#!/bin/sh\necho "systemctl $*"\n');
    const upgrade = { id: 'a', version: 'v1.34.3+k3s1', install, onlyRenews, isFirst: true };
    const script = upgradeScript({
      ...upgrade,
      cluster: { distribution: 'k3s' },
      roles: ['control-plane', 'etcd'],
    });
    const env = { PATH: `${folder}:/usr/bin:/bin` };
    const { status, stdout } = spawnSync('sh', [write('script', script)], {
      cwd: folder,
      env,
      encoding: 'utf8',
    });
    return [status, readFileSync(join(folder, 'stage'), 'utf8').trim(), stdout.trim().split('\n').at(-1)];
  }

  test('restarts it after the install command, whatever quotes that has', () => {
    expect(run(`echo '{{version}}' >version # it's "done"`)).toEqual([
      0,
      'the upgrade by k3s',
      'systemctl restart k3s',
    ]);
  });

  test('restarts nothing if the install command fails, or leaves another version', () => {
    expect(run('echo no space; false; echo {{version}} >version')).toEqual([
      1,
      'the install command',
      'no space',
    ]);
    expect(run('true')).toEqual([
      1,
      'the upgrade by k3s',
      expect.stringContaining('the host has k3s v1.33.4+k3s1'),
    ]);
  });

  test('runs no install command for a renewal', () => {
    expect(run('false', true)).toEqual([0, 'the renewal', 'systemctl restart k3s']);
  });
});
