import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Program } from '../support/program';
import { CACHE } from '../support/programs';

const SCRIPT = join(__dirname, 'build-image.sh');

/** The path of the guests' cloud image. It is built again when its script or the version of Kubernetes changes. */
export async function guestImage() {
  const programs = process.env.TENURE_TEST_KUBERNETES!;
  const version = createHash('sha256')
    .update(readFileSync(SCRIPT))
    .update(programs)
    .digest('hex')
    .slice(0, 12);
  const image = join(CACHE, `guest-${version}.qcow2`);
  if (existsSync(image)) return image;
  process.stderr.write(`Building ${image}, once\n`);
  // Whatever the packages' scripts mount or start ends with these namespaces.
  const namespaces = ['--mount', '--pid', '--uts', '--ipc', '--fork', '--kill-child', '--mount-proc'];
  const { status, stderr } = await new Program('unshare', [...namespaces, 'bash', SCRIPT, image, programs])
    .ended;
  if (status !== 0) throw new Error(`The guest image could not be built:\n${stderr}`);
  return image;
}
