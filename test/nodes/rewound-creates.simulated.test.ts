// Each test backs Temporal up before a machine has an instance, lets its create finish, and puts the backup back.
import { manifest } from '../support/installation';
import { until } from '../support/waiting';
import { asNode, servedWithKubernetes } from '../support/with-kubernetes';
import { onOne } from '../support/with-opennebula';

const world = servedWithKubernetes();

test('a delete drains and destroys what a create has made since the backup', async () => {
  const { site, one, cluster, guardedPod, traces } = world;
  await cluster.create('/api/v1/nodes', { metadata: { name: 'rewound' } });
  const machine = await site.create('rewound', asNode());
  await site.shows(machine, { step: 'waitForNodeName' });
  const restore = await site.backUp();
  await cluster.admin.call('DELETE', '/api/v1/nodes/rewound');
  await site.reaches(machine, 'Running');
  const { relax } = await guardedPod('rewound', 'rewound');

  // The restore's pause lasts for as long as a platform cannot be read, so the create gets no further.
  const lift = one.inject({ fails: { http: 503 } });
  await restore();
  await site.delete(machine);
  lift();
  await site.shows(machine, { waitingFor: expect.stringContaining('rewound-budget') });
  await relax();
  expect((await site.reaches(machine, 'Deleted')).status.leftovers).toEqual([]);
  expect(await traces('rewound')).toEqual([]);
});

/** Restores a backup in which a machine still waits for its name, after that machine has got its VM. It then resumes. */
async function restoredToPending(name: string) {
  const { site } = world;
  const first = await site.running(name, onOne({ hooks: { preTerminate: ['dns'] } }));
  await site.delete(first);
  const second = await site.create(name, onOne());
  const restore = await site.backUp();
  await site.tenure.machines.releaseHook(name, 'dns', first.metadata);
  const { instanceId } = (await site.reaches(second, 'Running')).status;

  await restore();
  await site.tenure.installation.resume();
  await until(async () => !(await site.tenure.installation.get()).paused);
  return { first, second, instanceId };
}

test('a create makes no second VM when lists skip the one that it has made since the backup', async () => {
  const { site, one } = world;
  const { first, second, instanceId } = await restoredToPending('skipped');
  let lists = 0;
  one.skips = ({ id }) => String(id) === instanceId && ++lists % 5 !== 0;
  await site.tenure.machines.releaseHook('skipped', 'dns', first.metadata);
  expect((await site.reaches(second, 'Running')).status.instanceId).toBe(instanceId);
  expect(one.existing('skipped')).toHaveLength(1);
  one.skips = undefined;
  await site.deleted(second);
});

test('the delete of a machine that was Pending in the backup destroys its VM, also after a resume', async () => {
  const { site, one } = world;
  const { second } = await restoredToPending('queued');
  await site.shows(second, { phase: 'Pending' });
  await site.deleted(second);
  expect(one.existing('queued')).toEqual([]);
});

test('the delete of a create that is repeated with its key destroys the VM that the restore has forgotten', async () => {
  const { site, one } = world;
  const create = () => site.tenure.machines.create(manifest('keyed', onOne()), { idempotencyKey: 'once' });
  const first = await site.running('keyed', onOne({ hooks: { preTerminate: ['dns'] } }));
  await site.delete(first);
  const restore = await site.backUp();
  await site.tenure.machines.releaseHook('keyed', 'dns', first.metadata);
  await site.reaches(await create(), 'Running');

  await restore();
  await site.tenure.installation.resume();
  const again = await create();
  await site.shows(again, { phase: 'Pending' });
  await site.deleted(again);
  expect(one.existing('keyed')).toEqual([]);
});

test('the delete of a machine that waits for its cluster to be founded needs no answer from that', async () => {
  const { site } = world;
  await site.tenure.clusters.put({
    apiVersion: 'tenure/v1',
    kind: 'Cluster',
    metadata: { name: 'unfounded' },
    spec: { distribution: 'kubeadm', version: 'v1.33.1', endpoint: { host: '192.0.2.10' } },
  });
  const machine = await site.create('early', asNode({ cluster: 'unfounded' }));
  await site.shows(machine, { step: 'waitForControlPlane' });
  const restore = await site.backUp();
  await restore();

  await site.delete(machine);
  expect((await site.reaches(machine, 'Deleted')).status.leftovers).toEqual([]);
});
