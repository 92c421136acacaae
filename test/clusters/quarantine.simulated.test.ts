// An RKE2 or k3s server that was deleted while it was switched off joins etcd again when it starts.
import { DAY, kernel, MINUTE, SECOND } from '../simulation/kernel';
import { type ClusterLab, inClusterLab, PATIENCE } from '../simulation/scenarios/cluster-lab';
import { HandMadeCluster } from '../simulation/scenarios/hand-made-cluster';
import { isOpen } from '../simulation/temporal/runs';
import type { Host } from '../simulation/world/host';
import { Member } from '../simulation/world/kubernetes/control-plane/etcd';
import { eventually, until } from '../support/waiting';

const membersOf = (lab: ClusterLab) => lab.plane.etcd.members.map(({ host }) => host);

/** Leaves a cluster of this many servers, and returns one more host that is off and in quarantine. */
async function quarantine(lab: ClusterLab, servers: number) {
  await lab.applyCluster();
  const running = async (name: string, fields?: object) =>
    lab.shows(await lab.create(name, 'server', fields), { phase: 'Running' });
  await running('first');
  const second = await running('second');
  const sleeper = await running('sleeper', { provider: 'racks' });
  const host = lab.hostOf(sleeper);
  host.powerOff('person');
  await lab.deleted(sleeper, { force: true });
  if (servers === 1) await lab.deleted(second);
  expect([(await lab.read(sleeper)).status.instanceState, membersOf(lab).length]).toEqual([
    'quarantined',
    servers,
  ]);
  return host;
}

/** Starts the host, and lets Tenure log in only once it votes. */
async function comeBack(lab: ClusterLab, host: Host) {
  lab.racks!.link.set('refusing');
  host.boot('person');
  await until(() => lab.plane.etcd.voters.some((member) => member.host === host), PATIENCE.timeoutMs);
  lab.racks!.link.set('up');
}

/** Returns the latest workflow that deletes the host as an orphan. */
const orphanRun = (lab: ClusterLab, host: Host) => lab.world.tenure.temporal.find(`orphan/racks/${host.id}`);

const untilOrphanEnds = (lab: ClusterLab, host: Host) =>
  until(() => !isOpen(orphanRun(lab, host)!), PATIENCE.timeoutMs);

/** Starts the host while Tenure cannot read its cluster, so that the delete of the orphan waits. */
async function comeBackToSilence(lab: ClusterLab, host: Host) {
  lab.cluster.api.link.set('refusing');
  host.boot('person');
  await until(() => orphanRun(lab, host), PATIENCE.timeoutMs);
}

/** Has the host add a member once more, after Tenure's last look before the clean-up. */
function joinDuringCleanUp(lab: ClusterLab, host: Host) {
  const late = new Member('sleeper-0123abcd', host);
  lab.world.on('hostCondemned', () => {
    lab.plane.etcd.members.push(Object.assign(late, { isLearner: false, hasStarted: true, isLost: true }));
  });
}

async function expectClean(lab: ClusterLab, host: Host, members: Host[]) {
  await until(() => !host.tags, PATIENCE.timeoutMs);
  await eventually(async () => {
    const fence = lab.cluster.api.objects
      .list('configmaps')
      .find(({ metadata }) => metadata.name === 'tenure-fence')!;
    expect(membersOf(lab).map(String)).toEqual(members.map(String));
    expect([Object.keys(fence.data ?? {}), await lab.tenure.orphans.list()]).toEqual([[], []]);
  }, 2 * MINUTE);
}

/** Lets Temporal forget every workflow that has ended, the host's machine among them. */
async function forgetMachine({ world: { tenure } }: ClusterLab, host: Host) {
  tenure.temporal.settings.retentionMs = DAY;
  kernel.skipsQuietTime = true;
  await kernel.sleep(2 * DAY);
  kernel.skipsQuietTime = false;
  expect(tenure.temporal.find(`delete/${host.tags!.uid}`)).toBeUndefined();
}

async function keepCluster({ tenure: { clusters } }: ClusterLab) {
  await clusters.waitUntilDeleted(await clusters.delete('prod', { keep: true }), PATIENCE);
}

/** Returns what the delete of the orphan says once it has these words, and fails if its host is gone before then. */
async function heldBy(lab: ClusterLab, host: Host, words: string) {
  const isGone = () => host.isDestroyed || !host.tags;
  let waitingFor = '';
  await until(async () => {
    const orphans = await lab.tenure.orphans.list();
    waitingFor = orphans.find(({ instanceId }) => instanceId === host.id)?.waitingFor ?? '';
    return isGone() || waitingFor.includes(words);
  }, PATIENCE.timeoutMs);
  expect(isGone()).toBe(false);
  return waitingFor;
}

const UNKNOWN = 'no Cluster has the certificate authority of this host';

describe('a quarantined server', () => {
  const current = inClusterLab('rke2', { withRacks: true });

  test.each([1, 2])('that has joined %d others again leaves etcd before it is cleaned', async (servers) => {
    const lab = current();
    const host = await quarantine(lab, servers);
    const members = membersOf(lab);
    await comeBack(lab, host);
    await expectClean(lab, host, members);
  });

  test('keeps no other out while it is off, and cannot join a single one while it is cleaned', async () => {
    const lab = current();
    const host = await quarantine(lab, 1);
    const members = membersOf(lab);
    const sizes = new Set<number>();
    lab.plane.on('changed', () => sizes.add(lab.plane.etcd.members.length));
    await kernel.sleep(3 * MINUTE);
    expect([sizes.has(2), await lab.tenure.orphans.list()]).toEqual([false, []]);

    let refusal: string | undefined;
    lab.world.on('hostCondemned', () => (refusal = lab.plane.etcd.whyCannotAdd(new Member('again', host))));
    await comeBack(lab, host);
    await expectClean(lab, host, members);
    expect(refusal).toContain('too many learner members');
  });

  test('loses a member that it adds during the clean-up, also if the cluster then fails for a while', async () => {
    const lab = current();
    const host = await quarantine(lab, 2);
    const members = membersOf(lab);
    joinDuringCleanUp(lab, host);
    lab.world.on('hostCleaned', () => {
      for (const link of [lab.cluster.api.link, lab.plane.supervisorLink]) link.set('refusing');
      kernel.after(30 * SECOND, () => lab.cluster.api.link.set('up'));
      kernel.after(MINUTE, () => lab.plane.supervisorLink.set('up'));
    });
    await comeBack(lab, host);
    await expectClean(lab, host, members);
  });

  test('loses such a member also when Temporal has forgotten its machine', async () => {
    const lab = current();
    const host = await quarantine(lab, 2);
    const members = membersOf(lab);
    await forgetMachine(lab, host);

    joinDuringCleanUp(lab, host);
    await comeBack(lab, host);
    await until(() => !host.tags, PATIENCE.timeoutMs);
    await untilOrphanEnds(lab, host);
    expect(membersOf(lab).map(String)).toEqual(members.map(String));
  });

  test('takes no member from a successor that has its name and reports its hardware ID', async () => {
    const lab = current();
    const host = await quarantine(lab, 2);
    for (const each of lab.racks!.hosts) Object.assign(each, { systemUuid: host.systemUuid });
    await lab.shows(await lab.create('sleeper', 'server', { provider: 'racks' }), { phase: 'Running' });
    const members = membersOf(lab);
    await comeBack(lab, host);
    await expectClean(lab, host, members);
  });

  test('takes no member from the next machine on its host', async () => {
    const lab = current();
    const host = await quarantine(lab, 2);
    for (const other of lab.racks!.hosts) if (other !== host) other.powerOff('person');
    lab.world.on('hostCleaned', () => lab.plane.supervisorLink.set('refusing'));
    const members = [...membersOf(lab), host];
    await comeBack(lab, host);
    await until(() => !host.tags, PATIENCE.timeoutMs);
    await lab.shows(await lab.create('sleeper', 'server', { provider: 'racks' }), { phase: 'Running' });
    lab.plane.supervisorLink.set('up');
    await untilOrphanEnds(lab, host);
    expect(membersOf(lab).map(String)).toEqual(members.map(String));
  });

  test('that goes off again leaves no workflow that asks for it every second', async () => {
    const lab = current();
    const host = await quarantine(lab, 2);
    await comeBackToSilence(lab, host);
    host.powerOff('person');
    lab.cluster.api.link.set('up');
    await untilOrphanEnds(lab, host);
    expect(host.tags).toBeDefined();
  });

  test('whose clean-up keeps failing is tried less and less often, by one workflow', async () => {
    const lab = current();
    const host = await quarantine(lab, 1);
    const members = membersOf(lab);
    let tries = 0;
    lab.world.on('platformCalled', (_, operation) => void (operation === 'clean' && tries++));
    lab.racks!.faults.failedDeletes = 1;
    await comeBack(lab, host);
    await until(() => tries > 0, PATIENCE.timeoutMs);
    const run = orphanRun(lab, host);
    await kernel.sleep(5 * MINUTE);
    expect([orphanRun(lab, host) === run, tries < 10]).toEqual([true, true]);
    expect((await lab.tenure.orphans.list())[0]!.waitingFor).toContain('still has the mount');

    lab.racks!.faults.failedDeletes = 0;
    await untilOrphanEnds(lab, host);
    await expectClean(lab, host, members);
  });

  test('that has lost its mark keeps its member', async () => {
    const lab = current();
    const host = await quarantine(lab, 1);
    lab.racks!.console.retag!(host, undefined);
    await comeBack(lab, host);
    await kernel.sleep(3 * MINUTE);
    expect(membersOf(lab).includes(host)).toBe(true);
  });

  test('leaves no workflow open if its cluster is deleted while it is cleaned', async () => {
    const lab = current();
    const host = await quarantine(lab, 1);
    const [first] = membersOf(lab);
    lab.world.on('hostCleaned', () => first!.cutOff(true));
    await comeBack(lab, host);
    await until(() => !host.tags, PATIENCE.timeoutMs);
    const status = () => lab.world.tenure.temporal.find(`orphan/racks/${host.id}`)?.status;
    await kernel.sleep(MINUTE);
    expect(status()).toBe('Running');
    await lab.deleteCluster();
    await until(() => status() === 'Completed', 2 * MINUTE);
  });

  test('is cleaned without a word from a cluster that has been deleted since', async () => {
    const lab = current();
    const host = await quarantine(lab, 1);
    await lab.deleteCluster();
    host.boot('person');
    await until(() => !host.tags, PATIENCE.timeoutMs);
  });

  test('is cleaned, and its workflow ends, when the dead cluster that it waits for is deleted', async () => {
    const lab = current();
    const host = await quarantine(lab, 1);
    membersOf(lab)[0]!.powerOff('person');
    await comeBackToSilence(lab, host);
    await lab.deleteCluster();
    await until(() => !host.tags, PATIENCE.timeoutMs);
    await untilOrphanEnds(lab, host);
  });

  test('leaves etcd first also while a hook holds the delete of its cluster up', async () => {
    const lab = current();
    const host = await quarantine(lab, 1);
    const members = membersOf(lab);
    const hooked = await lab.create('hooked', 'worker', { hooks: { preTerminate: ['backup'] } });
    await lab.shows(hooked, { phase: 'Running' });
    await lab.tenure.clusters.delete('prod');
    await comeBack(lab, host);
    await expectClean(lab, host, members);
  });

  test('stays beside a cluster that was kept, and whose quorum needs it, until it is abandoned', async () => {
    const lab = current();
    const { orphans } = lab.tenure;
    const host = await quarantine(lab, 1);
    await keepCluster(lab);
    await comeBack(lab, host);
    await kernel.sleep(3 * MINUTE);
    expect([Boolean(host.tags), lab.plane.etcd.hasQuorum]).toEqual([true, true]);

    await orphans.delete('racks', host.id, { abandon: true });
    await until(() => !host.tags, PATIENCE.timeoutMs);
    await untilOrphanEnds(lab, host);
  });

  test('that is the last member of a deleted Cluster is free once it is cleaned by hand, as its wait says', async () => {
    const lab = current();
    await new HandMadeCluster(lab, { servers: 1, workers: 0 }).adopt();
    const server = await lab.tenure.machines.get('prod-server-1');
    const host = lab.hostOf(server);
    host.cutOff(true);
    await lab.deleted(server, { force: true, abandon: true, shrink: true });
    await keepCluster(lab);
    host.cutOff(false);
    expect(await heldBy(lab, host, 'clean the host by hand')).toContain('last etcd member');

    lab.racks!.console.clean!(host);
    await untilOrphanEnds(lab, host);
    await eventually(async () => expect(await lab.tenure.orphans.list()).toEqual([]), 2 * MINUTE);
  });

  test.each(['a later Cluster of its name', 'a move'])(
    'stays beside a cluster that was kept, also when %s has taken the record of that',
    async (cause) => {
      const lab = current();
      const { temporal } = lab.world.tenure;
      const host = await quarantine(lab, 1);
      await keepCluster(lab);
      if (cause === 'a move') {
        // An export has the deleted machines that have leftovers, and no deleted Cluster.
        temporal.remove(temporal.get('cluster/prod'));
      } else {
        await lab.applyCluster({ endpoint: { host: '192.0.2.20', virtualIp: true } });
        await lab.deleteCluster();
      }
      await comeBack(lab, host);
      await heldBy(lab, host, '--abandon');
    },
  );

  test('whose machine and Cluster are forgotten is cleaned with abandon, and not with force', async () => {
    const lab = current();
    const host = await quarantine(lab, 1);
    await keepCluster(lab);
    await forgetMachine(lab, host);
    expect(await lab.tenure.orphans.list()).toEqual([]);
    await comeBack(lab, host);
    expect(await heldBy(lab, host, UNKNOWN)).not.toContain('--force');

    const first = orphanRun(lab, host);
    await lab.tenure.orphans.delete('racks', host.id, { force: true });
    await until(() => orphanRun(lab, host) !== first && orphanRun(lab, host)!.memo.waitingFor);
    expect([Boolean(host.tags), lab.plane.etcd.hasQuorum]).toEqual([true, true]);

    await lab.tenure.orphans.delete('racks', host.id, { abandon: true });
    await until(() => !host.tags, PATIENCE.timeoutMs);
    await untilOrphanEnds(lab, host);
  });

  test('whose machine is forgotten does not take a later Cluster of the same name for its own', async () => {
    const lab = current();
    const host = await quarantine(lab, 1);
    const { etcd } = lab.plane;
    await keepCluster(lab);
    await forgetMachine(lab, host);
    await lab.applyCluster({ endpoint: { host: '192.0.2.20', virtualIp: true } });
    await lab.shows(await lab.create('other', 'server'), { phase: 'Running' });
    lab.racks!.link.set('refusing');
    host.boot('person');
    await until(() => etcd.voters.length === 2, PATIENCE.timeoutMs);
    lab.racks!.link.set('up');
    await heldBy(lab, host, UNKNOWN);
    expect(lab.plane.etcd.members).toHaveLength(1);
  });

  test('is offered abandon while its cluster gives no answer, and nothing while its clean-up fails', async () => {
    const lab = current();
    const host = await quarantine(lab, 2);
    await comeBackToSilence(lab, host);
    expect(await heldBy(lab, host, '--abandon')).not.toContain('--force');

    const server = lab.racks!.servers.get(host)!;
    const run = server.run.bind(server);
    server.run = (action, variables) => {
      if (action === 'clean') throw new Error('it has no pgrep');
      return run(action, variables);
    };
    lab.cluster.api.link.set('up');
    expect(await heldBy(lab, host, 'it has no pgrep')).not.toMatch(/--force|--abandon/);
  });
});

describe.each([
  ['rke2', 'worker'],
  ['kubeadm', 'server'],
] as const)('a quarantined %s %s', (distribution, role) => {
  const current = inClusterLab(distribution, { withRacks: true });

  test('waits for nobody when its machine and its Cluster are forgotten', async () => {
    const lab = current();
    await lab.applyCluster();
    for (const name of ['first', 'second']) {
      await lab.shows(await lab.create(name, 'server'), { phase: 'Running' });
    }
    const sleeper = await lab.shows(await lab.create('sleeper', role, { provider: 'racks' }), {
      phase: 'Running',
    });
    const host = lab.hostOf(sleeper);
    host.powerOff('person');
    await lab.deleted(sleeper, { force: true });
    await keepCluster(lab);
    await forgetMachine(lab, host);
    host.boot('person');
    await until(() => !host.tags, PATIENCE.timeoutMs);
    expect(orphanRun(lab, host)).toBeUndefined();
  });
});

describe('a quarantined host whose machine has failed to be deleted', () => {
  const current = inClusterLab('kubeadm', { withRacks: true });

  test('is not cleaned while it may have a Node, and is once that delete is resumed', async () => {
    const lab = current();
    await lab.applyCluster();
    await lab.shows(await lab.create('first', 'server'), { phase: 'Running' });
    const fields = { provider: 'racks', timeouts: { delete: '2m' } };
    const worker = await lab.shows(await lab.create('worker', 'worker', fields), { phase: 'Running' });
    const host = lab.hostOf(worker);
    const setFinalizers = (finalizers: string[] | null) =>
      lab.cluster.api.objects.patch('nodes', 'worker', { metadata: { finalizers } });
    setFinalizers(['example.com/hold']);
    lab.racks!.link.set('refusing');
    await lab.tenure.machines.delete('worker');
    await lab.shows(worker, { phase: 'Failed', instanceState: 'quarantined' });
    lab.racks!.link.set('up');
    await kernel.sleep(3 * MINUTE);
    expect(host.tags).toBeDefined();

    setFinalizers(null);
    await lab.deleted(worker);
    await until(() => !host.tags, PATIENCE.timeoutMs);
  });
});

describe('an orphan that has the last API server', () => {
  const current = inClusterLab('rke2');

  test('goes with abandon, as its wait says', async () => {
    const lab = current();
    const running = async (name: string, fields?: object) =>
      lab.shows(await lab.create(name, 'server', fields), { phase: 'Running' });
    await lab.applyCluster();
    const first = await running('first');
    await running('store', { roles: ['etcd'] });
    const restore = lab.backUp();
    const host = lab.hostOf(await running('lost'));
    await restore();
    await lab.tenure.installation.resume();
    await lab.deleted(first);
    await until(async () => (await lab.tenure.orphans.list()).length > 0, PATIENCE.timeoutMs);

    await lab.tenure.orphans.delete('cloud', host.id);
    expect(await heldBy(lab, host, 'last working API server')).toContain('--abandon');
    await lab.tenure.orphans.delete('cloud', host.id, { abandon: true });
    await until(() => host.isDestroyed, PATIENCE.timeoutMs);
  });
});

describe('a quarantined server that was adopted without a server token', () => {
  const current = inClusterLab('rke2', { withRacks: true });

  /** Leaves a single server, beside which the host has joined etcd again unseen. */
  async function hideMember(lab: ClusterLab, whileOff?: (host: Host) => Promise<void>) {
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 0 });
    await prod.adopt();
    const [second, third] = await Promise.all([2, 3].map((n) => lab.tenure.machines.get(`prod-server-${n}`)));
    const host = lab.hostOf(third!);
    host.powerOff('person');
    await lab.deleted(third!, { force: true, shrink: true });
    await lab.deleted(second!, { force: true, shrink: true });
    const members = membersOf(lab);
    await whileOff?.(host);
    await comeBack(lab, host);
    return { prod, host, members };
  }

  const HIDDEN = 'may be an etcd member that the quorum needs';

  test('waits for one, and is cleaned when its Cluster has got it', async () => {
    const lab = current();
    const { prod, host, members } = await hideMember(lab);
    const waitingFor = await heldBy(lab, host, HIDDEN);
    await prod.apply({ serverToken: lab.cluster.manifest.spec.serverToken });
    await expectClean(lab, host, members);
    expect(waitingFor).toContain('the Cluster has no spec.serverToken');
    // The fence would refuse its Node.
    expect(waitingFor).not.toContain('restart');
  });

  test('is cleaned when a takeover has brought one', async () => {
    const lab = current();
    const { prod, host, members } = await hideMember(lab);
    await heldBy(lab, host, HIDDEN);
    await prod.apply({ version: prod.version });
    await expectClean(lab, host, members);
  });

  test('waits for its Cluster and then for the token, when its machine and its Cluster are forgotten', async () => {
    const lab = current();
    const { prod, host, members } = await hideMember(lab, async (host) => {
      await keepCluster(lab);
      await forgetMachine(lab, host);
    });
    await heldBy(lab, host, UNKNOWN);
    await prod.apply();
    await heldBy(lab, host, HIDDEN);
    await prod.apply({ serverToken: lab.cluster.manifest.spec.serverToken });
    await until(() => !host.tags, PATIENCE.timeoutMs);
    await untilOrphanEnds(lab, host);
    expect(membersOf(lab).map(String)).toEqual(members.map(String));
  });
});
