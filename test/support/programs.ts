import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import which from 'which';
import { KUBE_VIP_IMAGE } from '../../kubernetes/managed/endpoint';
import { findTemporal } from '../../workers/temporal-binary';

export const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'tenure');
const GOPATH = '/usr/share/gocode';

/** Jest's global set-up: installs the programs that the suites run against. A variable is empty where there is no way to. */
export default async function installPrograms() {
  mkdirSync(CACHE, { recursive: true });
  process.env.TENURE_TEMPORAL_BINARY = await findTemporal({ announce: console.log });
  process.env.TENURE_TEST_KUBERNETES = fromCondaForge('kubernetes-1.34', [
    'kubernetes-server=1.34',
    'kubernetes-client=1.34',
    'etcd',
  ]);
  // Only the slow tests upgrade a cluster, or give one a virtual IP.
  if (process.env.TENURE_TEST_ALL || process.env.TENURE_TEST_GUESTS) installForUpgrades();
  process.env.TENURE_TEST_MOTO = fromCondaForge('moto-5', ['moto=5', 'flask', 'flask-cors']);
  process.env.TENURE_TEST_SEAWEEDFS = fromCondaForge('seaweedfs', ['seaweedfs=4']);
  process.env.TENURE_TEST_TOOLS = fromCondaForge('tools-1', ['prometheus', 'docker-compose']);
  process.env.TENURE_TEST_TEMPLATING = fromCondaForge('templating-1', [
    'kubernetes-helm=4.2',
    'kustomize=5.8',
    'lua',
  ]);
  process.env.TENURE_TEST_PROMTOOL = unpackPromtool();
  process.env.TENURE_TEST_VCENTER = buildVCenter();
  if (process.env.TENURE_TEST_POSTGRES) process.env.TENURE_TEST_TEMPORAL_SERVER = buildTemporalServer();
}

export function installForUpgrades() {
  process.env.TENURE_TEST_OLDER_KUBERNETES = fromCondaForge('kubernetes-1.33', ['kubernetes-server=1.33']);
  process.env.TENURE_TEST_KUBE_VIP = buildKubeVip();
}

/** It is the version whose image Tenure uses. */
function buildKubeVip() {
  const version = KUBE_VIP_IMAGE.split(':')[1];
  const program = join(CACHE, `kube-vip-${version}`);
  return fromGoModule(program, `github.com/kube-vip/kube-vip@${version}`, '.');
}

/** Returns the folder with the server and its schema tool. */
function buildTemporalServer() {
  const version = 'v1.31.0';
  const folder = join(CACHE, `temporal-server-${version}`);
  fromGoModule(join(folder, 'server'), `go.temporal.io/server@${version}`, './cmd/server');
  fromGoModule(join(folder, 'sql'), `go.temporal.io/server@${version}`, './cmd/tools/sql');
  return folder;
}

/**
 * Returns the folder with `server` and `etcdutl`. conda-forge has no etcd after 3.4. Its modules name each other by
 * relative paths, so they build only as the dependencies of another. That takes minutes, so only a test calls this.
 */
export function buildEtcd(version: string) {
  const cwd = join(CACHE, `etcd-${version}`);
  if (existsSync(join(cwd, 'installed'))) return cwd;
  mkdirSync(cwd, { recursive: true });
  writeFileSync(join(cwd, 'go.mod'), 'module etcd\n');
  const programs = ['server', 'etcdutl'].map((name) => `go.etcd.io/etcd/${name}/v3`);
  const options = { cwd, env: { ...process.env, CGO_ENABLED: '0' }, stdio: 'pipe' } as const;
  execFileSync('go', ['get', ...programs.map((program) => `${program}@v${version}`)], options);
  execFileSync('go', ['build', '-o', '.', ...programs], options);
  writeFileSync(join(cwd, 'installed'), '');
  return cwd;
}

function fromGoModule(program: string, module: string, main: string) {
  if (existsSync(program)) return program;
  if (!which.sync('go', { nothrow: true })) return '';
  console.log(`Building ${program}, once, from its Go module`);
  const options = { env: { ...process.env, CGO_ENABLED: '0' }, stdio: 'pipe', encoding: 'utf8' } as const;
  const { Dir: cwd } = JSON.parse(execFileSync('go', ['mod', 'download', '-json', module], options));
  execFileSync('go', ['build', '-o', program, main], { ...options, cwd });
  return program;
}

/** Returns the folder with the packages' programs. */
function fromCondaForge(name: string, packages: string[]) {
  const prefix = join(CACHE, name);
  if (!existsSync(join(prefix, 'installed'))) {
    const conda = which.sync('micromamba', { nothrow: true }) ?? which.sync('conda', { nothrow: true });
    if (!conda || process.platform !== 'linux') return '';
    console.log(`Installing ${packages.join(', ')} into ${prefix}, once, from conda-forge`);
    rmSync(prefix, { recursive: true, force: true });
    execFileSync(conda, [
      ...'create --yes --quiet --override-channels --channel conda-forge --prefix'.split(' '),
      prefix,
      ...packages,
    ]);
    writeFileSync(join(prefix, 'installed'), '');
  }
  return join(prefix, 'bin');
}

/** conda-forge's Prometheus lacks promtool. Debian's package is only unpacked, because installing it starts a service. */
function unpackPromtool() {
  const folder = join(CACHE, 'promtool');
  const program = which.sync('promtool', { nothrow: true }) ?? join(folder, 'usr/bin/promtool');
  // Debian 13 has moved it to a package of its own.
  for (const name of ['promtool', 'prometheus']) {
    if (existsSync(program)) break;
    mkdirSync(folder, { recursive: true });
    spawnSync('sh', ['-c', `apt-get download ${name} && dpkg-deb -x ${name}_*.deb .; rm -f *.deb`], {
      cwd: folder,
    });
  }
  return existsSync(program) ? program : '';
}

function buildVCenter() {
  if (!which.sync('go', { nothrow: true }) || !existsSync(join(GOPATH, 'src/github.com/vmware/govmomi'))) {
    return '';
  }
  const program = join(CACHE, 'vcenter');
  execFileSync('go', ['build', '-o', program], {
    cwd: join(__dirname, '../stand-ins/vsphere'),
    env: { ...process.env, GOPATH, GO111MODULE: 'off', CGO_ENABLED: '0' },
  });
  return program;
}
