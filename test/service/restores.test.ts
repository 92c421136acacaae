// What the simulation cannot show of a database that is put back or lost: a real backup, the dashboard, and doctor.
import { join } from 'node:path';
import { PAUSED } from '../../model/installation/pause';
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { copyDatabase, manifest, TOKEN } from '../support/installation';
import { describeUnlessMissing } from '../support/needs';
import { pauseChecks } from '../support/pauses';
import { TestPool } from '../support/pools';
import { eventually, until } from '../support/waiting';
import { onOne, servedWithOpenNebula, strayOn } from '../support/with-opennebula';

const world = servedWithOpenNebula();
const { vms, machine, ordinal, succeeds, differ } = pauseChecks(world);

describe('a restore', () => {
  test('leaves a world that has moved on as it is, and each remedy works before the resume', async () => {
    const { site, one } = world;
    const [db, web] = [new TestPool(world, 'db'), new TestPool(world, 'web')];
    const [leaving] = await Promise.all([
      site.running('leaving', onOne({ hooks: { preTerminate: ['backup'] } })),
      db.settle(ordinal(1)),
      web.settle(ordinal(1)),
    ]);
    const [stray, refusals] = [strayOn(one, 'stray').vm, { fails: { http: 429 } }];
    const lifts = [
      one.inject({ vm: 'brief', method: 'one.template.instantiate', ...refusals }),
      one.inject({ vm: 'stray', method: 'one.vm.action', ...refusals }),
    ];
    const brief = await site.shows(await site.create('brief', onOne()), { step: 'createInstance' });
    await site.shows(await site.delete(leaving), { step: 'waitForPreTerminateHooks' });
    await until(() => site.tenure.orphans.delete('one', String(stray.id), { force: true }));
    await succeeds('backup', 'a.backup');

    const adopt = (name: string, instanceId: number, pool?: string) =>
      site.running(name, { provider: 'one', adopt: { instanceId: String(instanceId), pool } });
    const newer = ordinal(1, onOne({}, { memory: '2Gi' }));
    lifts[0]!();
    await Promise.all([
      site.reaches(brief, 'Running').then(() => site.deleted(brief)),
      db.settle(newer),
      machine('web-1').then((kept) => site.deleted(kept, { keep: true, shrink: true })),
      site.deleted(leaving, { force: true }),
      adopt('stray', stray.id),
    ]);
    const before = vms();
    await site.restart('SIGTERM', async () => {
      lifts[1]!();
      await succeeds('restore', 'a.backup');
    });

    await until(
      async () => vms().join() !== before.join() || (await site.read(brief)).status.waitingFor === PAUSED,
    );
    expect(vms()).toEqual(before);
    const successor = db.vms[0]!;
    const messages = await differ(
      ...['pool/db', 'pool/web', `orphan/one/${successor.id}`, `orphan/one/${stray.id}`],
      ...['db-1', 'web-1', 'brief', 'leaving'].map((name) => `machine/${name}`),
    );
    expect(messages.get(`orphan/one/${stray.id}`)).toContain('A resume destroys it');
    const remedies = ['db-1', 'web-1', 'brief', 'leaving'].map((name) => {
      const message = messages.get(`machine/${name}`)!;
      const command = /tenure (delete machine [^.]+)/.exec(message)![1]!.split(' ');
      return [...command, ...(message.includes('--shrink') ? ['--shrink'] : []), '--wait'];
    });
    expect(remedies[1]).toContain('--keep');
    expect(await site.tenure.providers.list()).not.toContainEqual(
      expect.objectContaining({ state: 'Unreachable' }),
    );
    await db.put(newer);
    await site.tenure.machines.releaseHook('leaving', 'backup');
    await Promise.all(remedies.map((remedy) => succeeds(...remedy)));
    await Promise.all([adopt('db-1', successor.id, 'db'), adopt('stray', stray.id)]);
    await differ();

    await site.record();
    expect(await succeeds('resume')).toBe('Tenure is resumed.\n');
    await Promise.all([db.shows({ settled: true, ready: 1 }), web.shows({ settled: true, desired: 0 })]);
    await until(async () => (await site.workflowStatus(`orphan/one/${stray.id}`)) === 'COMPLETED');
    expect(vms()).toEqual(before);
  });
});

describeUnlessMissing(CHROMIUM_MISSING, 'the dashboard', () => {
  const newPage = withBrowser();

  test("lists what a start has found, resumes and pauses, and names another installation's instances", async () => {
    const { site, one } = world;
    await site.running('sibling', onOne());
    await site.restart('SIGTERM', () => strayOn(one, 'unrecorded'));
    const page = await newPage();
    const press = async (...names: string[]) => {
      for (const name of names) await page.getByRole('button', { name, exact: true }).click();
    };
    await page.goto(`${site.url}/healthz`);
    await page.evaluate((token) => localStorage.setItem('tenure-token', token), TOKEN);
    await page.goto(site.url);

    const differences = page.getByRole('region', { name: 'Differences from the platforms' });
    await differences.getByRole('row', { name: /made for unrecorded.*tenure delete orphan one\// }).waitFor();
    await press('Resume Tenure…');
    await page.getByText('The records still have 1 difference').waitFor();
    await press('Resume');
    await differences.waitFor({ state: 'detached' });
    await press('Pause Tenure…', 'Pause');
    await page.getByText('It was paused by admin').waitFor();

    await site.restart('SIGTERM', async () => {
      await site.stopOutsideTemporal();
      for (const folder of ['.', '.tenure']) copyDatabase(join(site.dir, 'nothing'), join(site.dir, folder));
    });
    await page.getByText(/makes all of them anew.*The tag of another installation/).waitFor();
  });
});

describe('on an empty Temporal', () => {
  test('the start, an apply, doctor and the provider say that instances carry the tag of another installation', async () => {
    const { site } = world;
    await site.running('earlier', onOne());
    const service = await site.restart('SIGTERM', () => {
      copyDatabase(join(site.dir, 'nothing'), join(site.dir, '.tenure'));
    });
    await eventually(() => expect(service.stderr).toContain('The tag of another installation'));
    const file = site.write('again.json', JSON.stringify(manifest('earlier', onOne())));
    expect((await site.cli('apply', '-f', file, '--dry-run')).stderr).toMatch(
      /^warning: .* makes all of them anew.*The tag of another installation/,
    );
    expect((await site.cli('doctor')).stdout).toMatch(
      /WARNING +provider one +The tag of another installation/,
    );
    await eventually(async () =>
      expect((await site.cli('get', 'providers')).stdout).toContain('another installation'),
    );
  });
});
