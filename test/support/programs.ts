import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import which from 'which';
import { findTemporal } from '../../workers/temporal-binary';

/** Jest's global set-up: installs the programs that the suites run against. */
export default async function installPrograms() {
  process.env.TENURE_TEMPORAL_BINARY = await findTemporal({ announce: console.log });
  process.env.TENURE_TEST_KUBERNETES = installKubernetes() ?? '';
}

/** Returns the folder with kube-apiserver, etcd and the rest, or nothing if there is no way to install them. */
function installKubernetes() {
  const prefix = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'tenure', 'kubernetes-1.34');
  if (!existsSync(prefix)) {
    const conda = which.sync('micromamba', { nothrow: true }) ?? which.sync('conda', { nothrow: true });
    if (!conda || process.platform !== 'linux') return undefined;
    console.log(`Installing Kubernetes and etcd into ${prefix}, once, from conda-forge`);
    const draft = `${prefix}.draft`;
    mkdirSync(dirname(prefix), { recursive: true });
    rmSync(draft, { recursive: true, force: true });
    const packages = ['kubernetes-server=1.34', 'kubernetes-client=1.34', 'etcd'];
    execFileSync(conda, [
      'create',
      '--yes',
      '--quiet',
      '--prefix',
      draft,
      '--override-channels',
      '--channel',
      'conda-forge',
      ...packages,
    ]);
    renameSync(draft, prefix);
  }
  return join(prefix, 'bin');
}
