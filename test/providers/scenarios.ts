import { randomUUID } from 'node:crypto';
import type { Instance } from '../../providers';
import { PROVIDER_TYPES } from '../../providers/registry';
import type { Reply } from '../support/fault-proxy';
import { Installation } from '../support/installation';
import { exhaustive, long, MANY } from '../support/needs';
import { eventually, gate, until } from '../support/waiting';
import { openProvider, providerContract } from './contract';
import type { Rig } from './rigs/rig';

interface Traits {
  /** It makes a VM without booting it. */
  holds: boolean;
  uniqueNames: boolean;
  /** Reads can miss a new VM. */
  lags: boolean;
  /** A create can fail and leave a disk. */
  leaksDisks: boolean;
  /** It is a flavour of another provider, whose tests cover the code that the two share. */
  isFlavour?: boolean;
}

/** The contract, and all that can go wrong with an instance, on one platform and with Tenure as a user runs it. */
export function platformScenarios<Own extends Rig>(start: () => Promise<Own>, traits: Traits) {
  const it = test.concurrent;
  const ofSharedCode = traits.isFlavour ? exhaustive : (declare: jest.It) => declare;
  let rig: Own;
  let site: Installation;
  const spec = (instance: object = {}, rest: object = {}) => ({
    provider: 'cloud',
    instance: { ...rig.fields, ...instance },
    ...rest,
  });
  const configure = (settings: object = {}) =>
    site.configure({ cloud: { ...rig.settings, watchInterval: '500ms', ...settings } });
  const open = (settings: object = {}) =>
    openProvider({ dir: site.dir, settings: { ...rig.settings, ...settings } });
  const request = (name: string, fields: object = {}) => ({
    uid: randomUUID(),
    name,
    labels: {},
    fields: PROVIDER_TYPES[rig.settings.type]!.instance.parse({ ...rig.fields, ...fields }),
  });
  const providerShows = (report: object) =>
    eventually(async () => expect(await site.tenure.providers.list()).toMatchObject([report]));
  const creates = (name: string) => rig.proxy.requests.filter((each) => rig.isCreate(each, name));

  beforeAll(async () => {
    [rig, site] = await Promise.all([start(), Installation.create()]);
    for (const [name, text] of Object.entries(rig.secrets)) site.write(`secrets/${name}`, text);
    configure();
  });
  afterAll(async () => {
    await site.close();
    await rig.close();
  });

  ofSharedCode(test)('a reply beyond the limit is cut off, with a message that says so', async () => {
    const provider = await open();
    const body = ' '.repeat(20 * 2 ** 20);
    const end = rig.proxy.always(
      (each) => Boolean(rig.emptyList(each)),
      () => ({ status: 200, body }),
    );
    await expect(provider.list().finally(end)).rejects.toThrow('more than the 16 MiB');
  });

  ofSharedCode(test)('a VM that was switched off can be switched on again', async () => {
    const [provider, asked] = [await open(), request('switched')];
    const id = await provider.create(asked);
    const shows = (wanted: object) =>
      eventually(async () => {
        const found = await provider.get(asked.uid, id);
        expect(found).toMatchObject(wanted);
        return found as Instance;
      });
    await provider.start(await shows({ id }));
    await shows({ state: 'running' });
    await rig.stop('switched');
    await provider.powerOn!(await shows({ state: 'stopped', poweredOff: true }));
    await shows({ state: 'running' });
    await rig.remove('switched');
  });

  providerContract(
    () => ({
      dir: site.dir,
      settings: rig.settings,
      fields: rig.fields,
      received: ({ name }) => rig.received(name),
      deleteOutOfBand: async ({ name }) => void (await rig.remove(name)),
    }),
    { uniqueNames: true },
  );

  ofSharedCode(test)('throttling slows every call down, and is not read as gone', async () => {
    const provider = await open();
    const wanted = request('throttled');
    const id = await provider.create(wanted);
    const before = rig.proxy.requests.length;
    const end = rig.proxy.always(
      () => true,
      () => rig.throttled,
    );
    for (let round = 0; round < 3; round++) {
      await expect(provider.get(wanted.uid, id)).rejects.not.toHaveProperty('reason');
    }
    end();
    const [first, , third] = rig.proxy.requests.slice(before);
    expect(third!.at - first!.at).toBeGreaterThanOrEqual(700);
    expect((await provider.get(wanted.uid, id))?.providerId).toBe(await rig.providerId('throttled'));
  });

  if (traits.leaksDisks) {
    test(`${MANY} creates that fail after their disk was made leave no disk`, async () => {
      const provider = await open();
      rig.failAfterDisk!('leaky');
      for (let round = 0; round < MANY / 10; round++) {
        await Promise.allSettled(
          Array.from({ length: 10 }, (_, index) => provider.create(request(`leaky-${round}-${index}`))),
        );
      }
      await eventually(async () => expect((await rig.traces('leaky')).length).toBeGreaterThanOrEqual(MANY));
      await eventually(async () => {
        const left = await provider.list();
        await Promise.all(
          left.filter(({ state }) => state !== 'terminating').map((each) => provider.destroy(each)),
        );
        expect([...left, ...(await rig.traces('leaky'))]).toEqual([]);
      }, 110_000);
    });
  }

  describe('a machine', () => {
    beforeAll(() => site.start());

    ofSharedCode(long(it))(
      'whose name is asked for again holds the successor back until its VM is gone',
      async () => {
        const shutdown = gate();
        const old = await site.running('etcd2', spec());
        await rig.shutDownAfter('etcd2', shutdown.opened);
        await site.delete(old);
        const next = await site.create('etcd2', spec());
        await site.shows(old, { step: 'destroyInstance' });
        await site.deleted(await site.running('bystander', spec()));
        expect((await site.read(next)).status.phase).toBe('Pending');
        expect(creates('etcd2')).toHaveLength(1);
        shutdown.open();
        await site.reaches(next, 'Running');
        expect(await rig.boots('etcd2')).toBe(2);
      },
    );

    it('that never comes up is undone by a delete, which leaves nothing', async () => {
      const machine = await site.create('stuck', spec(rig.neverUp('stuck'), { userData: '#cloud-config\n' }));
      await site.shows(machine, {
        step: 'waitForAddress',
        waitingFor: expect.stringContaining('Waiting for instance'),
      });
      expect((await site.deleted(machine)).status.leftovers).toEqual([]);
      expect(await rig.traces('stuck')).toEqual([]);
      await site.expectNoOpenWorkflow(machine);
    });

    ofSharedCode(long(it))('that never comes up is rolled back at its timeout', async () => {
      const machine = await site.create('slow', spec(rig.neverUp('slow'), { timeouts: { create: '15s' } }));
      await site.shows(machine, {
        phase: 'Failed',
        failure: { reason: 'CreateTimeout', message: expect.stringContaining('waitForAddress') },
      });
      expect(await rig.traces('slow')).toEqual([]);
    });

    it('whose create loses its reply boots one VM', async () => {
      void rig.proxy.once(
        (each) => rig.isCreate(each, 'unanswered'),
        (pass) => pass().then(() => undefined),
      );
      const machine = await site.running('unanswered', spec());
      expect(machine.status.steps).toContainEqual(
        expect.objectContaining({ name: 'createInstance', retries: 1 }),
      );
      expect(await rig.boots('unanswered')).toBe(1);
      await site.deleted(machine);
      expect(await rig.traces('unanswered')).toEqual([]);
    });

    it('whose create lands after it was deleted has the late VM removed', async () => {
      let land: (() => Promise<Reply | undefined>) | undefined;
      rig.proxy.always(
        (each) => rig.isCreate(each, 'late'),
        (pass) => void (land ??= pass),
      );
      const machine = await site.create('late', spec());
      await until(() => land);
      await site.deleted(machine);
      expect((await land!())!.status).toBeLessThan(300);
      await eventually(async () => expect(await rig.traces('late')).toEqual([]));
      expect(await rig.boots('late')).toBe(traits.holds ? 0 : 1);
    });

    if (traits.lags) {
      it('whose new VM is "not found" for a while is neither made again nor failed', async () => {
        const hidden = rig.hide!('shy');
        const machine = await site.create('shy', spec());
        await until(() => hidden.denied() >= 2);
        hidden.end();
        await site.reaches(machine, 'Running');
        expect(creates('shy')).toHaveLength(1);
      });
    }

    long(it)('whose VM is deleted in the console fails, and gets no other', async () => {
      const machine = await site.running('vanishing', spec());
      await rig.remove('vanishing');
      await site.shows(machine, { phase: 'Failed', failure: { reason: 'InstanceGone' } });
      await site.deleted(machine);
      expect([await rig.boots('vanishing'), await rig.traces('vanishing')]).toEqual([1, []]);
    });

    long(it)('whose VM is stopped in the console shows that, does not fail, and can be deleted', async () => {
      const machine = await site.running('resting', spec());
      await rig.stop('resting');
      await site.shows(machine, { phase: 'Running', instanceState: 'stopped' });
      await site.deleted(machine);
      expect(await rig.traces('resting')).toEqual([]);
    });

    it('whose delete is accepted and then fails is not Deleted, and tries again', async () => {
      const machine = await site.running('clinging', spec());
      const deletes = await rig.failDeletes('clinging');
      await site.delete(machine);
      await until(() => deletes.tried() >= 3);
      expect((await site.read(machine)).status.phase).toBe('Deleting');
      deletes.end();
      await site.reaches(machine, 'Deleted');
      expect(await rig.traces('clinging')).toEqual([]);
    });

    it("leaves someone else's VM of its name alone", async () => {
      await rig.makeForeign('theirs');
      const theirs = await rig.traces('theirs');
      const machine = await site.create('theirs', spec());
      await site.shows(
        machine,
        traits.uniqueNames
          ? {
              phase: 'Failed',
              failure: { reason: 'ProviderRejected', message: expect.stringContaining('leaves it alone') },
            }
          : { phase: 'Running' },
      );
      await site.deleted(machine);
      expect(theirs).not.toEqual([]);
      expect(await rig.traces('theirs')).toEqual(theirs);
    });

    it("leaves a workload's volume that is still attached", async () => {
      const machine = await site.running('database', spec());
      const exists = await rig.attachVolume('database');
      await site.deleted(machine);
      expect([await exists(), await rig.traces('database')]).toEqual([true, []]);
    });

    it('that names something that does not exist fails at the first try, says what, and leaves nothing', async () => {
      for (const [index, [fields, word]] of rig.missing.entries()) {
        const { status } = await site.shows(await site.create(`wrong-${index}`, spec(fields)), {
          phase: 'Failed',
          failure: { reason: 'ProviderRejected', message: expect.stringContaining(word) },
        });
        expect(status.steps.filter(({ retries }) => retries > 0)).toEqual([]);
        expect(await rig.traces(`wrong-${index}`)).toEqual([]);
      }
    });

    it('shows its console, or says that its platform keeps none', async () => {
      await site.running('talkative', spec());
      await rig.printToConsole?.('talkative', 'Débian <login>: abcdef.0123456789abcdef\r\n');
      expect(await site.cli('logs', 'machine', 'talkative')).toMatchObject(
        rig.printToConsole
          ? { status: 0, stdout: 'Débian <login>: [redacted]\n' }
          : { status: 1, stderr: expect.stringContaining('keeps no log of a console') },
      );
    });

    it('with a wrong field is refused at apply', async () => {
      await expect(site.create('typo', spec({ imaeg: 'x' }))).rejects.toMatchObject({
        status: 400,
        errors: [{ field: 'spec.instance.imaeg' }],
      });
    });
  });

  describe('a provider', () => {
    ofSharedCode(test)(
      'that is down, refuses the credentials or lists nothing is Unreachable, and fails no machine',
      async () => {
        const machine = await site.running('steady', spec());
        for (const outage of [
          () =>
            rig.proxy.always(
              () => true,
              () => undefined,
            ),
          () =>
            rig.proxy.always(
              () => true,
              () => ({ status: 404, body: 'No such site' }),
            ),
          () =>
            rig.proxy.always(
              () => true,
              () => rig.refused,
            ),
          () =>
            rig.proxy.always(
              (each) => Boolean(rig.emptyList(each)),
              (_, each) => rig.emptyList(each),
            ),
        ]) {
          const end = outage();
          await providerShows({ state: 'Unreachable' }).finally(end);
          await providerShows({ state: 'Ready' });
        }
        expect((await site.read(machine)).status).toMatchObject({
          phase: 'Running',
          instanceState: 'running',
        });
      },
    );

    test('is checked by tenure doctor, and its credentials are in no history or log', async () => {
      expect(await site.cli('doctor')).toMatchObject({
        status: 0,
        stdout: expect.stringMatching(/cloud.*this installation's instances/),
      });
      const recorded = await site.everythingRecorded();
      for (const secret of Object.values(rig.secrets)) expect(recorded).not.toContain(secret.trim());
    });

    test('tells its account from another', async () => {
      const [own, other] = await Promise.all([open(), rig.elsewhere().then(open)]);
      expect(await other.accountId()).not.toBe(await own.accountId());
    });

    // What Tenure makes of that is the same for every provider, and libvirt's tests always check it.
    exhaustive(test)('that now leads to another account says so, and reads no machine as gone', async () => {
      const machine = await site.tenure.machines.get('steady');
      await site.programs[0]!.stop();
      configure(await rig.elsewhere());
      await site.start();
      await site.delete(machine);
      await site.shows(machine, {
        phase: 'Deleting',
        waitingFor: expect.stringMatching(/when the machine was created, and is now/),
      });
      expect(await rig.traces('steady')).not.toEqual([]);

      await site.programs.at(-1)!.stop();
      configure();
      await site.start();
      await site.reaches(machine, 'Deleted');
    });
  });

  return { rig: () => rig, site: () => site, spec, open, request };
}
