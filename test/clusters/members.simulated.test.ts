// Deletes that meet a control plane at a bad moment.
import { ApplicationFailure } from '@temporalio/common';
import type { Machine } from '../../client';
import { marksOf } from '../../kubernetes/identity';
import { DAY, kernel, MINUTE, SECOND } from '../simulation/kernel';
import { type ClusterLab, DISTRIBUTIONS, inClusterLab, PATIENCE } from '../simulation/scenarios/cluster-lab';
import { HandMadeCluster } from '../simulation/scenarios/hand-made-cluster';
import { httpServers } from '../simulation/substitutes/http';
import { forbidden } from '../simulation/world/kubernetes/api/errors';
import type { Flaw } from '../simulation/world/kubernetes/control-plane/joining';
import { etcdOrigin } from '../simulation/world/kubernetes/control-plane/server';
import { gate, until } from '../support/waiting';

const running = async (lab: ClusterLab, name: string, roles?: string[]) =>
  lab.shows(await lab.create(name, 'server', roles && { roles }), { phase: 'Running' });

const waitsFor = (lab: ClusterLab, machine: Machine, words: string) =>
  lab.shows(machine, { waitingFor: expect.stringContaining(words) });

const membersOf = (lab: ClusterLab) => lab.plane.etcd.members.map(({ host }) => host.name);

async function found(lab: ClusterLab, flawOfNext?: Flaw) {
  await lab.applyCluster();
  const first = await running(lab, 'first');
  lab.world.controlPlanes.flaw = flawOfNext;
  return first;
}

/** Creates a machine, and returns once its host has the keys and has found the cluster. */
async function joining(lab: ClusterLab, name: string) {
  const machine = await lab.create(name, 'server');
  const { host } = await until(() => [...lab.plane.servers].find(({ nodeName }) => nodeName === name));
  return { machine, host };
}

describe.each(DISTRIBUTIONS)('a machine of %s that is deleted in the middle of its join', (distribution) => {
  const current = inClusterLab(distribution);

  test('beside a single member is destroyed only after its own has come and gone', async () => {
    const lab = current();
    await found(lab, 'addsLate');
    const { machine, host } = await joining(lab, 'second');
    await kernel.sleep(3 * SECOND);
    const events: string[] = [];
    lab.world.on('memberRemoving', () => events.push('removed'));
    lab.world.on('hostCondemned', () => events.push('destroyed'));

    await lab.deleted(machine, { force: true });
    expect([events, host.isDestroyed, membersOf(lab)]).toEqual([['removed', 'destroyed'], true, ['first']]);
  });
});

describe.each(['rke2', 'k3s'] as const)('a second server of %s whose join has stalled', (distribution) => {
  const current = inClusterLab(distribution);

  /** The host has its keys, and has not reached etcd. */
  async function stall(lab: ClusterLab) {
    lab.world.controlPlanes.flaw = 'addsLate';
    const { machine, host } = await joining(lab, 'second');
    host.cutOff(true);
    await lab.tenure.machines.delete('second');
    await waitsFor(lab, machine, 'to end its join');
    return { machine, host };
  }

  test.each(['Tenure', 'a person'])(
    'cannot join a cluster of %s while it is destroyed, and leaves the way free for the next',
    async (founder) => {
      const lab = current();
      if (founder === 'Tenure') await found(lab);
      else await new HandMadeCluster(lab, { servers: 1, workers: 0 }).apply();
      const before = membersOf(lab);
      const { machine, host } = await stall(lab);

      // The stall ends just as the cloud accepts the delete, and the guest runs on until it has tried again.
      const vm = lab.cloud.vms.get(host.id)!;
      const finish = vm.delete.bind(vm);
      vm.delete = (...asked) => {
        Object.assign(vm, { state: 'terminating', delete: finish });
        host.cutOff(false);
        kernel.after(4 * MINUTE, () => ((vm.state = 'running'), finish(...asked)));
      };
      await until(() => vm.state === 'terminating', PATIENCE.timeoutMs);
      await lab.shows(machine, { phase: 'Deleted', leftovers: [] });
      expect([membersOf(lab), lab.plane.etcd.hasQuorum]).toEqual([before, true]);
    },
  );

  test('stays while etcd cannot be told to keep it out, until it is switched off', async () => {
    const lab = current();
    const first = lab.hostOf(await found(lab));
    const { machine, host } = await stall(lab);
    httpServers.delete(etcdOrigin(first.addresses[0]!));
    Object.assign(lab.world.controlPlanes.servers.get(first)!, { listen() {} });
    await waitsFor(lab, machine, 'Tenure cannot keep it out');
    expect(host.isDestroyed).toBe(false);
    lab.cloud.vms.get(host.id)!.stop('person');
    await lab.shows(machine, { phase: 'Deleted', leftovers: [] });
  });
});

describe('a second machine of kubeadm that is deleted', () => {
  const current = inClusterLab();

  test('before it has used its join token loses that, and goes as soon as its join has failed', async () => {
    const lab = current();
    await found(lab, 'pullsSlowly');
    const { machine, host } = await joining(lab, 'second');
    await lab.deleted(machine);
    expect(host.output).toContain('Unauthorized');
    expect(membersOf(lab)).toEqual(['first']);
  });

  test('while it waits for its keys does not wait for a join', async () => {
    const lab = current();
    await found(lab);
    const reached = gate();
    lab.worker.tampers.set('second', (_, run, call) => {
      if (call!.activityType !== 'handOverKeys') return run();
      reached.open();
      throw new Error('It has not got that far.');
    });
    const machine = await lab.create('second', 'server');
    await reached.opened;
    const began = kernel.now;
    await lab.deleted(machine);
    expect(kernel.now - began).toBeLessThan(2 * MINUTE);
  });
});

describe('an etcd member that kubeadm has added, and that has never started', () => {
  const current = inClusterLab();

  test('is removed although its host has no Node, and is gone before the handover of keys has ended', async () => {
    const lab = current();
    await found(lab, 'memberNeverStarts');
    lab.worker.tampers.set('second', async (_, run, call) => {
      const result = await run();
      if (call!.activityType !== 'handOverKeys' || (result as { kind: string }).kind !== 'done') {
        return result;
      }
      const { host } = await until(() => lab.plane.etcd.members[1]);
      lab.cloud.console.delete!(host, 'fault');
      await until(() => host.isDestroyed);
      throw ApplicationFailure.create({ type: 'InstanceGone', message: 'Its instance is gone.' });
    });

    await lab.shows(await lab.create('second', 'server'), { phase: 'Failed', step: 'handOverKeys' });
    expect(membersOf(lab)).toEqual(['first']);
  });
});

describe('the servers of RKE2', () => {
  const current = inClusterLab('rke2');

  test("give up on a silent host's join after five minutes in which etcd has answered", async () => {
    const lab = current();
    const first = lab.hostOf(await found(lab, 'addsLate'));
    const { machine, host } = await joining(lab, 'second');
    host.cutOff(true);
    await lab.tenure.machines.delete('second');
    await waitsFor(lab, machine, 'to end its join');
    await kernel.sleep(MINUTE);
    first.cutOff(true);
    await waitsFor(lab, machine, 'Retrying after an error');
    first.cutOff(false);

    await kernel.sleep(4.5 * MINUTE);
    expect(host.isDestroyed).toBe(false);
    await lab.shows(machine, { phase: 'Deleted', leftovers: [] });
  });

  test('keep their last API server beside an etcd-only machine, with or without a member of its own', async () => {
    const lab = current();
    const first = await found(lab);
    await running(lab, 'store', ['etcd']);
    await lab.tenure.machines.delete('first', { force: true });
    await waitsFor(lab, first, 'last working API server');
    expect(membersOf(lab)).toEqual(['first', 'store']);

    const apis = [
      await running(lab, 'api-1', ['control-plane']),
      await running(lab, 'api-2', ['control-plane']),
    ];
    await lab.shows(first, { phase: 'Deleted', leftovers: [] });
    await Promise.all(apis.map(({ metadata }) => lab.tenure.machines.delete(metadata.name)));
    const last = await until(() => {
      const left = apis.filter(({ metadata }) => !lab.world.records.deleted.has(metadata.uid));
      return left.length === 1 && left[0];
    });
    await waitsFor(lab, last, 'last working API server');
    expect(lab.cluster.api.isServing).toBe(true);

    // An error does not show that another API server is left.
    const host = lab.hostOf(last);
    const allow = lab.cluster.api.refuse((request) => request.caller && forbidden(request));
    await lab.tenure.machines.delete(last.metadata.name, { force: true });
    await kernel.sleep(MINUTE);
    expect(host.isDestroyed).toBe(false);
    allow();
    await lab.deleteCluster();
  });

  test('do not reboot their only member after its Node was deleted', async () => {
    const lab = current();
    const first = await found(lab);
    lab.cluster.api.objects.delete('nodes', 'first');
    await lab.tenure.machines.maintain('first', 'reboot');
    await waitsFor(lab, first, 'A reboot needs three members');
    expect(lab.hostOf(first).boots).toBe(1);
  });

  test('do not reboot their only member while its Node is not Ready', async () => {
    const lab = current();
    const first = await found(lab);
    const host = lab.hostOf(first);
    lab.world.kubelets.get(host)!.setNotReady('PLEG is not healthy');
    await lab.shows(first, { node: expect.objectContaining({ healthy: false }) });
    await lab.tenure.machines.maintain('first', 'reboot');
    await waitsFor(lab, first, 'etcd has no quorum without its member first');
    expect(host.boots).toBe(1);
  });

  test('do not count a Node whose member was removed by hand', async () => {
    const lab = current();
    const first = await found(lab);
    const second = await running(lab, 'second');
    lab.plane.removeMember(lab.plane.etcd.members[0]!, 'person');
    await lab.tenure.machines.delete('second');
    await waitsFor(lab, second, "second is the cluster's last etcd member");
    await lab.deleted(first);
    await lab.deleteCluster();
  });
});

describe('a cluster whose founding a restore has forgotten', () => {
  const current = inClusterLab();

  async function forgetRestore({ tenure, world }: ClusterLab) {
    const { temporal } = world.tenure;
    await until(async () => (await tenure.orphans.list()).length > 0, PATIENCE.timeoutMs);
    await tenure.installation.resume();
    temporal.settings.retentionMs = DAY;
    kernel.skipsQuietTime = true;
    await kernel.sleep(2 * DAY);
    kernel.skipsQuietTime = false;
    temporal.expire();
    expect(temporal.find('pause')).toBeUndefined();
  }

  test('keeps a worker node until it is drained, and its founder until the cluster is deleted', async () => {
    const lab = current();
    await lab.applyCluster();
    const worker = await waitsFor(lab, await lab.create('worker', 'worker'), 'to found the cluster');
    const [reached, resume] = [gate(), gate()];
    lab.worker.tampers.set('first', async ({ name }, run) => {
      if (name === 'checkCluster') await (reached.open(), resume.opened);
      return run();
    });
    const first = await lab.create('first', 'server');
    await reached.opened;
    const restore = lab.backUp();
    resume.open();
    const host = lab.hostOf(await lab.shows(worker, { phase: 'Running' }));
    const { workloads } = lab.cluster;
    workloads.add({ name: 'guarded', replicas: 1, isGuarded: true }).setBudget(0);
    await kernel.sleep(MINUTE);

    await restore();
    await lab.tenure.machines.delete('worker');
    await waitsFor(lab, worker, 'disruption budget');
    expect(host.isDestroyed).toBe(false);
    for (const workload of workloads.replicaSets.values()) workload.scale(0);
    await lab.shows(worker, { phase: 'Deleted', leftovers: [] });

    await lab.tenure.machines.delete('first');
    await waitsFor(lab, first, 'last etcd member');
    await lab.deleteCluster();
  });

  test.each(['rewound', 'an orphan', 'an orphan for longer than Temporal remembers'])(
    'keeps a founder that is %s while its API server is away',
    async (fate) => {
      const lab = current();
      await lab.applyCluster();
      await until(async () => !(await lab.status()).waitingFor.includes('keys'));
      const [reached, resume] = [gate(), gate()];
      lab.worker.tampers.set('first', async ({ name }, run) => {
        if (name === 'createInstance') await (reached.open(), resume.opened);
        return run();
      });
      const withoutMachine = lab.backUp();
      const first = await lab.create('first', 'server');
      await reached.opened;
      const restore = fate === 'rewound' ? lab.backUp() : withoutMachine;
      resume.open();
      const host = lab.hostOf(await lab.shows(first, { phase: 'Running' }));

      lab.cluster.api.link.set('refusing');
      await restore();
      if (fate.includes('remembers')) await forgetRestore(lab);
      if (fate === 'rewound') await lab.tenure.machines.delete('first');
      else await until(() => lab.tenure.orphans.delete('cloud', host.id).then(Boolean), 10 * MINUTE);
      await kernel.sleep(2 * MINUTE);
      expect(host.isDestroyed).toBe(false);
    },
  );
});

describe('the join token of a create that a restore has forgotten', () => {
  const current = inClusterLab();

  test.each(['adopted', 'deleted'])('is revoked when its orphan is %s', async (fate) => {
    const lab = current();
    await found(lab);
    const tokens = () =>
      lab.cluster.api.objects.list('secrets').filter(({ metadata }) => metadata.labels?.['tenure/uid']);
    const restore = lab.backUp();
    const reached = gate();
    lab.worker.tampers.set('worker', async ({ name }, run) => {
      if (name === 'labelNode') await (reached.open(), gate().opened);
      return run();
    });
    await lab.create('worker', 'worker');
    await reached.opened;
    await restore();
    const { instanceId } = await until(async () => (await lab.tenure.orphans.list())[0], PATIENCE.timeoutMs);
    await lab.tenure.installation.resume();
    expect(tokens()).toHaveLength(1);

    if (fate === 'deleted') await lab.tenure.orphans.delete('cloud', instanceId);
    else {
      await lab.create('worker', 'worker', {
        adopt: { instanceId },
        instance: undefined,
        userData: undefined,
      });
    }
    await until(() => tokens().length === 0, 5 * MINUTE);
  });
});

describe("an etcd member of RKE2 that has Tenure's label and no machine", () => {
  const current = inClusterLab('rke2');

  test("keeps its control plane from being all Tenure's until its host is silent", async () => {
    const lab = current();
    await new HandMadeCluster(lab, { servers: 3, workers: 1 }).adopt();
    const { metadata } = lab.machinesOf('control')[0]!;
    const host = lab.hostOf(lab.machinesOf('control')[0]!);
    const owner = async () => (await lab.status()).controlPlaneOwner;
    await lab.tenure.machines.delete(metadata.name, { keep: true, shrink: true });
    await until(async () => (await owner()) === 'others', PATIENCE.timeoutMs);

    lab.cluster.api.objects.patch('nodes', metadata.name, { metadata: marksOf(metadata.uid) });
    lab.world.kubelets.get(host)!.setNotReady('PLEG is not healthy');
    await kernel.sleep(5 * MINUTE);
    expect(await owner()).toBe('others');

    lab.cloud.console.stop(host, 'person');
    await until(async () => (await owner()) === 'tenure', PATIENCE.timeoutMs);
  });
});
