// An RKE2 or k3s server that was deleted while it was switched off joins etcd again when it starts.
import { kernel, MINUTE } from '../simulation/kernel';
import { type ClusterLab, inClusterLab, PATIENCE } from '../simulation/scenarios/cluster-lab';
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
});
