import type { JoinRequest } from '../../kubernetes/join/request';
import { kubeadmInit } from '../../kubernetes/kubeadm/found';
import { isSnapshotDue } from '../../model/cluster/snapshots/schedule';
import type { ClusterRecord } from '../../model/stored/owners';

test('a snapshot that is dated in the future does not put the next one off', () => {
  const dueAfter = (...times: string[]) => {
    const cluster = { spec: {}, status: { snapshots: times.map((time) => ({ time })) } } as ClusterRecord;
    return isSnapshotDue(cluster, Date.parse('2027-01-03T03:00Z'));
  };
  expect(dueAfter('2027-01-01T03:00Z', '2037-01-01T03:00Z')).toBe(true);
  expect(dueAfter('2027-01-03T02:00Z', '2037-01-01T03:00Z')).toBe(false);
  // Two processes' clocks may differ by a little.
  expect(dueAfter('2027-01-01T03:00Z', '2027-01-03T03:01Z')).toBe(false);
});

test.each([
  [[{ name: 'wal-dir', value: '/fast/wal' }], '/var/lib/etcd/member/snap/db', '/fast/wal/'],
  [
    { 'data-dir': '/var/lib/etcd/main' },
    '/var/lib/etcd/main/member/snap/db',
    '/var/lib/etcd/main/member/wal/',
  ],
])(
  "kubeadm's etcd with the flags %j is given its files where it looks for them",
  async (extraArgs, database, log) => {
    const cluster = {
      distribution: 'kubeadm',
      version: 'v1.34.3',
      endpoint: { host: '192.0.2.1', port: 6443 },
      network: { pods: '10.244.0.0/16', services: '10.96.0.0/12' },
      clusterConfig: { etcd: { local: { extraArgs } } },
    };
    const request = {
      name: 'first',
      roles: ['control-plane'],
      cluster,
      version: 'v1.34.3',
      restores: { revision: 100 },
    };
    const script = (await kubeadmInit(request as JoinRequest)).script.replaceAll("'", '');
    expect(script).toContain(`snapshot.db ${database}\n`);
    expect(script).toMatch(new RegExp(`>${log}[-0]+\\.wal`));
  },
);
