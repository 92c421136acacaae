// The test files that run in the simulation.

/** These also run on real servers, in `npm run test:exhaustive` or with TENURE_TEST_REAL, so the two must agree. */
const ON_BOTH = [
  'capacity/pools',
  'clusters/api',
  'fleet/adoption',
  'fleet/consent',
  'fleet/edits',
  'fleet/maintenance',
  'gitops/controller',
  'machines/abandon',
  'machines/instances',
  'machines/outages',
  'machines/sagas',
  'machines/temporal-actions',
  'nodes/destroy-guard',
  'nodes/drain-timeouts',
  'nodes/etcd-rancher',
  'nodes/interruptions',
  'nodes/sagas',
  'nodes/wrong-cluster',
  'pools/clusters',
  'pools/pools',
  'pools/quotas',
  'pools/recovery',
  'providers/proxmox',
  'pools/windows',
  'service/pause',
  'service/stale-views',
  'service/teams',
];

/** Patterns for their paths. A file whose name ends in `.simulated.test.ts` runs nowhere else. */
module.exports = {
  onBoth: `/test/(${ON_BOTH.join('|')})\\.test\\.ts$`,
  // These are about how the servers themselves behave, so they run on both every time.
  alwaysOnBoth:
    '/test/(simulation/agreement/(kubernetes|temporal)|machines/reset-while-stopped)\\.test\\.ts$',
  onlySimulated: '\\.simulated\\.test\\.ts$',
};
