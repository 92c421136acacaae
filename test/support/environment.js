const { TestEnvironment } = require('jest-environment-node');

/** The files whose tests are skipped on real servers unless a variable is set. `npm test` has 8 minutes on two cores. */
const ONLY_WITH = {
  TENURE_TEST_GUESTS: ['guests/cluster', 'guests/in-place', 'guests/nodes', 'guests/restore'],
  // CI has simulated scenarios of the same, and the real kubeadm in `clusters/lifecycle`.
  TENURE_TEST_EXHAUSTIVE: ['clusters/disaster', 'clusters/founding'],
  TENURE_TEST_ALL: [
    'capacity/nodes',
    'chaos/campaign',
    'chaos/sabotage',
    'clusters/lifecycle',
    'clusters/snapshots',
    'fleet/dashboard',
    'gitops/end-to-end',
    'machines/local-activities',
    'nodes/bare-metal',
    'nodes/etcd',
    'nodes/logs',
    'nodes/serving-certificates',
    'providers/ec2',
    'providers/gce',
    'providers/harvester',
    'providers/kubevirt',
    'providers/libvirt',
    'providers/libvirt-contract',
    'providers/plugin',
    'providers/vsphere',
    'releases/keys',
    'releases/upgrade',
    'service/access',
    'service/crashes',
    'service/dashboard',
    'service/dashboard-consent',
    'service/dashboard-dialogs',
    'service/dashboard-pages',
    'service/deploy',
    'service/full-disk',
    'service/keys',
    'service/moving',
    'service/observing',
    'service/other-callers',
    'service/package',
    'service/restores',
    'service/sign-in',
    'service/temporal-ui',
  ],
};

function skip(block) {
  block.mode = 'skip';
  block.children?.forEach(skip);
}

/** Skips the tests of those files, rather than ignore the files, so that every report counts them. */
module.exports = class extends TestEnvironment {
  constructor(config, context) {
    super(config, context);
    this.leftOut = Object.entries(ONLY_WITH).some(
      ([variable, files]) =>
        !process.env[variable] && files.some((file) => context.testPath.endsWith(`/${file}.test.ts`)),
    );
  }

  handleTestEvent({ name }, { rootDescribeBlock }) {
    if (name === 'run_start' && this.leftOut) skip(rootDescribeBlock);
  }
};
