import { gceRig } from '../providers/rigs/gce';
import { joinScriptIn } from '../stand-ins/node/handover';
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { Installation, manifest } from '../support/installation';
import { Kubernetes, KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { poolManifest } from '../support/pools';
import { eventually, gate, until } from '../support/waiting';
import { putCluster } from '../support/with-kubernetes';

const MARKUP = '<img src=x onerror="document.title=1">';
const FAILURE = 'tenure: the join ended with status 1\n';

describeUnlessMissing(KUBERNETES_MISSING || CHROMIUM_MISSING, 'a join that fails on its VM', () => {
  let rig: Awaited<ReturnType<typeof gceRig>>;
  let cluster: Kubernetes;
  let site: Installation;
  const newPage = withBrowser();
  const it = test.concurrent;
  const spec = (rest: object = {}) => ({ provider: 'cloud', instance: rig.fields, cluster: 'prod', ...rest });
  const joining = async (name: string, rest?: object) =>
    site.shows(await site.create(name, spec(rest)), { step: 'waitForNode' });

  beforeAll(async () => {
    [rig, cluster, site] = await Promise.all([gceRig(), Kubernetes.start(), Installation.create()]);
    for (const [name, text] of Object.entries({
      ...rig.secrets,
      kubeconfig: cluster.kubeconfig(),
      'server-token': 'plainwords\n',
      boot: '#!/bin/sh\nset -x\nregister a81f3c9e77d04b52\n',
    })) {
      site.write(`secrets/${name}`, text);
    }
    await site.configure({ cloud: rig.settings, local: { type: 'local' } }).start();
    await putCluster(site, 'prod');
    await putCluster(site, 'edge', { distribution: 'k3s', serverToken: { secret: 'server-token' } });
  });
  afterAll(() => Promise.all([site.close(), rig.close(), cluster.stop()]));

  it('is JoinFailed with the line that says why, and keeps its last lines without their secrets', async () => {
    const machine = await joining('broken', { cluster: 'edge', userData: { secret: 'boot' } });
    const [{ data }] = await cluster.joinTokens('broken');
    const secrets = [atob(data['token-secret']), 'a81f3c9e77d04b52', 'plainwords'];
    const following = site.spawn(['logs', 'machine', 'broken', '--follow']);
    await rig.printToConsole!('broken', `+ register ${secrets[1]} ${secrets[2]}\n`);
    await following.printed(/register/);
    await rig.printToConsole!(
      'broken',
      `\x1b[31mlevel=fatal msg="${atob(data['token-id'])}.${secrets[0]} ${MARKUP}"\x1b]0;x\x07\n${FAILURE}`,
    );

    const { status } = await site.reaches(machine, 'Failed');
    const cause = `level=fatal msg="[redacted] ${MARKUP}"\\u001b]0;x\\u0007`;
    const log = `+ register [redacted] [redacted]\n${cause}\n${FAILURE}`;
    expect(status.failure).toEqual({
      reason: 'JoinFailed',
      message: expect.stringContaining(`the join ended with status 1: ${cause}`),
      log,
    });
    expect(await rig.traces('broken')).toEqual([]);
    expect(await following.ended).toMatchObject({ status: 0, stdout: log });
    expect((await site.cli('describe', 'machine', 'broken')).stdout).toContain(`Last output:\n  + register`);
    const reply = await site.request('GET', '/v1/machines/broken/logs');
    expect([reply.headers.get('content-type'), await reply.text()]).toEqual([
      'text/plain; charset=utf-8',
      log,
    ]);
    const recorded = await site.everythingRecorded();
    expect(secrets.filter((secret) => recorded.includes(secret))).toEqual([]);
  });

  it("on Compute Engine comes after the pods' way to the metadata server has been closed", async () => {
    await joining('guarded');
    expect(joinScriptIn((await rig.received('guarded')).userData!)).toMatch(
      /ip rule add .* prohibit\n[^]*kubeadm join/,
    );
  });

  it('is shown in the dashboard as it is printed, and as text', async () => {
    await joining('watched');
    const page = await newPage();
    await page.goto((await site.cli('dashboard')).stdout.trim().replace('/#', '/?machine=watched#'));
    const panel = page.getByRole('region', { name: 'Console' });
    await panel.getByText('There is no output').waitFor();
    await rig.printToConsole!('watched', `${MARKUP}\n`);
    await panel.getByText(MARKUP).waitFor();
    expect(await panel.locator('img').count()).toBe(0);

    await site.running('quiet', { provider: 'local' });
    await page.goto(`${site.url}/?machine=quiet`);
    await panel.getByText('keeps no log of a console').waitFor();
  });

  it('gives a pool the cause, and the lines stay readable when the pool has deleted the machine', async () => {
    await site.tenure.pools.put(poolManifest('apps', { replicas: 1, naming: 'ordinal', template: spec() }));
    const machine = await site.shows(await until(() => site.tenure.machines.get('apps-1')), {
      step: 'waitForNode',
    });
    await rig.printToConsole!('apps-1', `kubeadm: not found\n${FAILURE}`);
    await eventually(async () =>
      expect((await site.tenure.pools.get('apps')).status.lastFailure).toEqual({
        reason: 'JoinFailed',
        message: expect.stringContaining('kubeadm: not found'),
      }),
    );
    await site.shows(machine, { phase: 'Deleted' });
    expect((await site.cli('logs', 'machine', 'apps-1', '--uid', machine.metadata.uid)).stdout).toBe(
      `kubeadm: not found\n${FAILURE}`,
    );
  });

  it('has its last lines shown by the command that its failure names, also when it is Deleted', async () => {
    const machine = await joining('departed');
    await rig.printToConsole!('departed', FAILURE);
    const { status } = await site.shows(machine, { phase: 'Failed' });
    await site.tenure.machines.delete('departed');
    await site.shows(machine, { phase: 'Deleted' });
    const [, command] = /with tenure (logs machine \S+),/.exec(status.failure!.message)!;
    await eventually(async () => expect((await site.cli(...command!.split(' '))).stdout).toBe(FAILURE));
  });

  it('whose console cannot be read runs to its timeout, and a delete does not wait for its last lines', async () => {
    const machine = await joining('unreadable');
    const silence = gate();
    const isConsole = ({ url }: { url: string }) => url.includes(`/${rig.vm('unreadable')?.id}/serialPort`);
    const refusing = rig.proxy.always(isConsole, () => rig.refused);
    await expect(site.tenure.machines.logs('unreadable')).rejects.toMatchObject({
      status: 502,
      message: expect.stringContaining('permission'),
    });
    rig.proxy.always(isConsole, () => silence.opened.then(() => undefined));
    refusing();
    // A timeout that was short from the start could pass before the join, on a busy computer.
    await site.tenure.machines.edit(manifest('unreadable', spec({ timeouts: { create: '1s' } })));

    const create = site.temporal.workflow.getHandle(`create/${machine.metadata.uid}`);
    await until(async () =>
      (await create.describe()).raw.pendingActivities!.some(
        ({ activityType }) => activityType!.name === 'readLastLines',
      ),
    );
    await site.deleted(machine);
    const { events } = await create.fetchHistory();
    const reading = events!.find(
      (event) => event.activityTaskScheduledEventAttributes?.activityType!.name === 'readLastLines',
    )!;
    expect(
      events!.map((event) => String(event.activityTaskCancelRequestedEventAttributes?.scheduledEventId)),
    ).toContain(String(reading.eventId));
    silence.open();
  });

  it.each([
    ['prod', { kubeletArgs: { '--max-pods': 50 } }, 'kubeletArgs.--max-pods'],
    ['prod', { kubeletArgs: { 'node-labels': 'a=b' } }, 'kubeletArgs.node-labels'],
    ['prod', { kubeletArgs: { v: '2 --hostname-override=other' } }, 'kubeletArgs.v'],
    ['prod', { joinConfig: { nodeRegistration: { Name: 'other' } } }, 'joinConfig.nodeRegistration.name'],
    ['prod', { joinConfig: { discovery: 'none' } }, 'joinConfig.discovery'],
    ['prod', { joinConfig: { controlPlane: {} } }, 'joinConfig.controlPlane'],
    ['edge', { joinConfig: { 'node-label+': ['a=b'] } }, 'joinConfig.node-label+'],
    ['edge', { joinConfig: { padding: 'x'.repeat(9_000) } }, 'joinConfig'],
  ])('in %s, settings that would break it are refused at apply: %#', async (name, node, field) => {
    await expect(site.create('refused', spec({ cluster: name, node }))).rejects.toMatchObject({
      status: 400,
      errors: [{ field: `spec.node.${field}` }],
    });
  });
});
