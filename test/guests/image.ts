import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { KUBE_VIP_IMAGE } from '../../kubernetes/managed/endpoint';
import { Program } from '../support/program';
import { CACHE } from '../support/programs';

const SCRIPT = join(__dirname, 'build-image.sh');

/** The path of the guests' cloud image for a version of Kubernetes. All are built again when their script or a program changes. */
export async function guestImage(version: string) {
  const {
    TENURE_TEST_KUBE_VIP: kubeVip,
    TENURE_TEST_OLDER_KUBERNETES: older,
    TENURE_TEST_KUBERNETES: newer,
  } = process.env;
  const inputs = [kubeVip!, KUBE_VIP_IMAGE, older!, newer!];
  const folder = join(
    CACHE,
    `guests-${createHash('sha256').update(readFileSync(SCRIPT)).update(inputs.join()).digest('hex').slice(0, 12)}`,
  );
  if (!existsSync(folder)) {
    process.stderr.write(`Building the images in ${folder}, once\n`);
    // Whatever the packages' scripts mount or start ends with these namespaces.
    const namespaces = ['--mount', '--pid', '--uts', '--ipc', '--fork', '--kill-child', '--mount-proc'];
    const { status, stderr } = await new Program('unshare', [
      ...namespaces,
      'bash',
      SCRIPT,
      folder,
      ...inputs,
    ]).ended;
    if (status !== 0) throw new Error(`The guest images could not be built:\n${stderr}`);
  }
  return join(folder, `kubernetes-${version}.qcow2`);
}
