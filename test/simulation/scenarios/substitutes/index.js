// What a scenario needs in addition to `../../substitutes`, so that the rigs of `test/support` run as they are. The keys
// are of the same kind.
module.exports = {
  '@temporalio/worker': 'temporal-worker',
  'node:child_process': 'child-process',
  'node:fs': 'file-streams',
  'node:tls': 'tls-server',

  'client/tenure': 'library',
  'providers/local/provider': 'local-provider',
  'test/support/etcd': 'etcd',
  'test/support/histories': 'histories',
  'test/support/kubernetes': 'kubernetes',
  'test/support/pki': 'pki',
  'test/support/ports': 'ports',
  'workers/embedded-temporal': 'embedded-temporal',
  'workers/temporal-binary': 'temporal-binary',
  'workers/temporal-retries': 'temporal-retries',
  'workers/worker': 'worker',
};
