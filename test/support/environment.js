const { TestEnvironment } = require('jest-environment-node');

/** The files whose tests are skipped unless a variable is set. `npm test` has 20 minutes on two cores. */
const ONLY_WITH = {
  TENURE_TEST_GUESTS: ['guests/cluster', 'guests/nodes'],
  TENURE_TEST_ALL: [
    'chaos/campaign',
    'chaos/sabotage',
    'clusters/founding',
    'clusters/lifecycle',
    'machines/abandon',
    'nodes/wrong-cluster',
    'pools/recovery',
    'providers/kubevirt',
    'providers/libvirt',
    'releases/upgrade',
    'service/dashboard',
    'service/dashboard-dialogs',
    'service/observing',
    'service/package',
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
