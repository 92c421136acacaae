// What the simulation puts in the place of the modules that reach the outside. Every other module of Tenure's is the
// real one. A key is a package, or a path from the root of the project. A substitute itself gets the real module.
module.exports = {
  '@temporalio/client': 'temporal-client',
  '@temporalio/worker': 'temporal-worker',
  'node:async_hooks': 'async-hooks',
  'node:crypto': 'crypto',
  'node:fs/promises': 'files',
  'node:timers/promises': 'timers',
  'node:tls': 'tls',
  undici: 'http',

  'io/import-module': 'plug-ins',
  'io/snapshots/folder': 'snapshot-folder',
  'io/snapshots/sealed': 'sealed-snapshots',
  'kubernetes/managed/certificates': 'certificates',
  'kubernetes/managed/etcd-snapshot': 'etcd-snapshot',
  'kubernetes/rancher/member-calls': 'member-calls',
  'kubernetes/restore/database': 'restored-database',
  'kubernetes/restore/delivery': 'snapshot-delivery',
  'kubernetes/takeover/probe': 'probe',
  'kubernetes/serving/claims': 'claims',
  'providers/ssh/session': 'ssh-session',
  'store/stored/definition': 'stored-definition',
  'test/support/listener': 'listener',
  'workers/metrics': 'metrics',
  'workers/sdk-runtime': 'sdk-runtime',
  'workers/untimed-worker': 'untimed-worker',
};
