// The entry point `tenure/provider/testing`: the tests that every provider must pass, for any test runner.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import type { Instance } from './interface';
import { ContractFixture, type ContractSetup } from './runtime/contract-fixture';
import { InvalidAnswer } from './runtime/driver';

export type { ContractSetup };

export interface ContractOptions {
  /** Called before each test. */
  setup(): ContractSetup | Promise<ContractSetup>;
  /** Set it if the platform refuses two instances with the same name. */
  uniqueNames?: boolean;
  /** Set it if the provider hands out existing hosts. Installations then cannot share a platform. */
  handsOutHosts?: boolean;
  /** Set it if the provider has `discover`, `adopt`, `release` and `reboot`. Without it, their tests are left out. */
  adopts?: boolean;
  /** How long an instance may take to boot or to go. The default is one minute. */
  timeoutMs?: number;
  /** Returns the user data and the labels as the instance got them. Without it, one test is left out. */
  received?: (instance: Instance) => Promise<{ userData: string; labels: Record<string, string> }>;
  /** Deletes an instance as a person at the platform's console would. Without it, one test is left out. */
  deleteOutOfBand?: (instance: Instance) => Promise<void>;
}

export interface ContractTest {
  name: string;
  /** Rejects if the provider breaks the contract. It destroys the instances that it has created. */
  run: () => Promise<void>;
}

/**
 * Returns the contract's tests. They create real instances, at most two at a time, under an installation tag of their own.
 *
 * @example
 * for (const { name, run } of providerContract({ setup: () => ({ type, instance: { image: 'debian' } }) })) test(name, run);
 */
export function providerContract(options: ContractOptions): ContractTest[] {
  const { received, deleteOutOfBand } = options;
  const tests: ContractTest[] = [];
  const test = (name: string, body: (fixture: ContractFixture) => Promise<void>): void =>
    void tests.push({ name, run: async () => ContractFixture.run(await options.setup(), options, body) });

  test('a started instance runs, has an address, and is found by its UID', async (fixture) => {
    const uid = randomUUID();
    const name = `tenure-${uid.slice(0, 8)}`;
    const instance = await fixture.boot({ uid, name });
    assert.equal(instance.name, name);
    await fixture.listShows([instance]);
  });

  test('a create that is repeated boots no second instance', async (fixture) => {
    const { uid, name } = await fixture.boot();
    await fixture.create({ uid, name });
    await fixture.eventually(async () => {
      const booted = (await fixture.driver.list()).filter(({ state }) => state !== 'neverStarted');
      assert.equal(booted.length, 1, 'Two instances have booted for one UID.');
    });
  });

  test('starting twice is starting once', async (fixture) => {
    const instance = await fixture.create();
    await Promise.all([fixture.driver.start(instance), fixture.driver.start(instance)]);
    await fixture.eventually(async () => {
      const states = (await fixture.driver.list()).map(({ state }) => state);
      assert.deepEqual(states, ['running']);
    });
  });

  for (const [when, make] of [
    ['before it has booted', 'create'],
    ['while it runs', 'boot'],
  ] as const) {
    test(`an instance is destroyed ${when}, and destroying it again does no harm`, async (fixture) => {
      const instance = await fixture[make]();
      await fixture.destroy(instance);
      await fixture.callDestroy(instance);
      await fixture.listShows([]);
    });
  }

  test('a late start does not bring a destroyed instance back', async (fixture) => {
    const instance = await fixture.create();
    await fixture.destroy(instance);
    await fixture.driver.start(instance);
    await fixture.listShows([]);
  });

  test('destroying one instance leaves another, also of the same name where that can be', async (fixture) => {
    const [destroyed, kept] = [await fixture.boot(), await fixture.boot()];
    await fixture.destroy(destroyed);
    await fixture.listShows([kept]);
  });

  test("an instance's ID is no use without its UID", async (fixture) => {
    const { id } = await fixture.boot();
    await assertHidden(fixture.driver.get(randomUUID(), id));
  });

  test('its account ID is the same each time', async ({ driver }) => {
    assert.equal(await driver.accountId(), await driver.accountId());
  });

  if (!options.handsOutHosts) {
    test("one installation never sees another's instances", async (fixture) => {
      const { uid, id } = await fixture.boot();
      const other = await fixture.openAsOtherInstallation();
      assert.equal((await other.list()).length, 0, "The list has another installation's instance.");
      await assertHidden(other.get(uid, id));
      if (!other.otherInstallations) return;
      // It may still tell that they exist, which helps an operator who has lost Temporal's database.
      const seenByOwner = await fixture.driver.otherInstallations!();
      assert.equal((await other.otherInstallations()).length, seenByOwner.length + 1);
    });
  }

  if (options.adopts) {
    test('an instance is released, runs on, is adopted under another name, and is then destroyed', async (fixture) => {
      const { driver } = fixture;
      const { id, uid, addresses } = await fixture.boot();
      await fixture.discovers(id, { uid, isOurs: true });
      for (let times = 0; times < 2; times++) await driver.release!(uid, id);
      await fixture.discovers(id, undefined);
      await fixture.listShows([]);
      await assertHidden(driver.get(uid, id));

      const machine = { id, uid: randomUUID(), name: 'adopted.example' };
      for (let times = 0; times < 2; times++) await driver.adopt!(machine);
      const adopted = { ...machine, state: 'running' as const, detail: '', addresses };
      await fixture.listShows([adopted]);
      await assertHidden(driver.get(uid, id));
      await driver.release!(uid, id);
      await fixture.discovers(id, { uid: machine.uid, isOurs: true });

      await fixture.destroy(adopted);
      await fixture.listShows([]);
      if (!options.handsOutHosts) {
        await fixture.eventually(async () => assert.equal((await driver.discover!(id)).length, 0));
      }
    });

    test("an instance is discovered as another installation's, which cannot release it", async (fixture) => {
      const instance = await fixture.boot();
      const other = await fixture.openAsOtherInstallation();
      assert.equal((await other.discover!(instance.id))[0]?.owner?.isOurs, false);
      await other.release!(instance.uid, instance.id);
      await fixture.listShows([instance]);
      assert.equal((await other.discover!('none')).length, 0);
    });

    test('a rebooted instance runs again', async (fixture) => {
      const instance = await fixture.boot();
      await fixture.driver.reboot!(instance);
      await fixture.eventually(async () =>
        assert.equal((await fixture.driver.get(instance.uid, instance.id))?.state, 'running'),
      );
    });
  }

  if (deleteOutOfBand) {
    test('an instance that was deleted out of band reads as gone, and what remains can be destroyed', async (fixture) => {
      const instance = await fixture.boot();
      await deleteOutOfBand(instance);
      await fixture.eventually(async () => {
        const state = (await fixture.driver.get(instance.uid, instance.id))?.state ?? 'gone';
        assert.ok(state === 'gone' || state === 'leftoverDisk', `The instance is ${state}.`);
      });
      await fixture.destroy(instance);
      await fixture.listShows([]);
    });
  }

  if (received) {
    test('labels and user data arrive as the text that they are', async (fixture) => {
      const awkward = `a "b" 'c' <d/> &amp; & $NAME $(reboot) \`e\` \\ é\r\nline two\\`;
      const sent = {
        labels: { note: awkward, 'example.com/n': '007' },
        userData: `#!/bin/sh\n]]> ${awkward}\n`,
      };
      const { userData, labels } = await received(await fixture.boot(sent));
      assert.deepEqual({ userData, labels: { ...labels } }, sent);
    });
  }
  return tests;
}

/** A provider may answer `NOT_FOUND` or throw for an instance that is not the caller's. It must not return it. */
async function assertHidden(lookup: Promise<Instance | undefined>): Promise<void> {
  const found = await lookup.catch((error: unknown) => {
    if (error instanceof InvalidAnswer) throw error;
  });
  assert.equal(found, undefined, "The provider returns an instance that is not the caller's.");
}
