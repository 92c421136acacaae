import { randomUUID } from 'node:crypto';
import { callLimit } from '../../activities/providers/call-limit';
import type { Instance, Provider } from '../../activities/providers/provider';
import { PROVIDER_TYPES } from '../../activities/providers/types';
import type { ClaimStore } from '../../store/claims';
import { parseConfig } from '../../workers/config';
import * as waiting from '../support/waiting';

export interface Subject {
  /** A folder for its data and secrets. */
  dir: string;
  settings: { type: string; [setting: string]: unknown };
  /** For a provider that hands out hosts. */
  claims?: ClaimStore;
  /** A `spec.instance` that boots and gets an address. */
  fields: object;
  /** The user data and labels as the instance got them. */
  received?(instance: Instance): Promise<{ userData: string; labels: Record<string, string> }>;
  deleteOutOfBand?(instance: Instance): Promise<void>;
}

export async function openProvider(
  { dir, settings, claims }: Pick<Subject, 'dir' | 'settings' | 'claims'>,
  installation: string = randomUUID(),
) {
  const { providers, dataDir, secrets } = await parseConfig({ providers: { subject: settings } }, dir);
  const { type, concurrency } = providers.subject!;
  const context = {
    name: 'subject',
    dataDir,
    secrets,
    installation,
    claims,
    limited: callLimit(concurrency),
  };
  return PROVIDER_TYPES[type]!.open(providers.subject!, context);
}

/** What every provider must do. */
export function providerContract(
  subject: () => Subject,
  { handsOutHosts = false, uniqueNames = false, backDoor = !handsOutHosts, patienceMs = 60_000 } = {},
) {
  const testIf = (applies: boolean) => (applies ? test : () => {});
  const eventually = <T>(attempt: () => T | Promise<T>) => waiting.eventually(attempt, patienceMs);
  const until = <T>(condition: () => T | Promise<T>) => waiting.until(condition, patienceMs);
  let provider: Provider<unknown>;
  const made: Instance[] = [];

  const look = ({ uid, id }: Pick<Instance, 'uid' | 'id'>) => provider.get(uid, id);

  const listShows = (instances: Instance[]) =>
    eventually(async () =>
      expect(await provider.list()).toMatchObject(
        instances.map(({ id, uid, name, state, addresses }) => ({ id, uid, name, state, addresses })),
      ),
    );

  async function create(request: object = {}) {
    const { settings, fields } = subject();
    const full = {
      uid: randomUUID(),
      name: uniqueNames ? `tenure-contract-${randomUUID().slice(0, 8)}` : 'contract',
      labels: {},
      fields: PROVIDER_TYPES[settings.type]!.fields.parse(fields),
      ...request,
    };
    const id = await provider.create(full);
    const instance = await until(() => look({ uid: full.uid, id }));
    made.push(instance);
    return instance;
  }

  async function boot(request?: object) {
    const instance = await create(request);
    if (instance.state === 'held') await provider.start(instance);
    return eventually(async () => {
      const now = await look(instance);
      expect(now?.state).toBe('running');
      expect(now!.addresses).not.toEqual([]);
      return now!;
    });
  }

  function destroy(instance: Instance) {
    return until(async () => {
      const now = await look(instance);
      if (!now || now.state === 'gone') return true;
      if (now.state !== 'terminating') await provider.destroy(now);
      return false;
    });
  }

  describe('the provider contract', () => {
    beforeEach(async () => void (provider = await openProvider(subject())));
    afterEach(async () => {
      await Promise.all(made.splice(0).map(destroy));
      // A create that failed may have made something all the same.
      await Promise.all((await provider.list()).map(destroy));
      await listShows([]);
    }, 2 * patienceMs);

    test('a started instance runs, has an address, and is found by its UID', async () => {
      const uid = randomUUID();
      const name = `tenure-${uid.slice(0, 8)}`;
      const instance = await boot({ uid, name });
      expect(instance).toMatchObject({ uid, name });
      await listShows([instance]);
    });

    test('a create that is repeated boots no second instance', async () => {
      const { uid, name } = await boot();
      await create({ uid, name });
      await eventually(async () =>
        expect((await provider.list()).filter(({ state }) => state !== 'held')).toHaveLength(1),
      );
    });

    test('starting twice is starting once', async () => {
      const held = await create();
      await Promise.all([provider.start(held), provider.start(held)]);
      await eventually(async () => expect(await provider.list()).toMatchObject([{ state: 'running' }]));
    });

    test.each([
      ['before it has booted', create],
      ['while it runs', boot],
    ])('an instance is destroyed %s, and destroying it again does no harm', async (_, make) => {
      const instance = await make();
      await destroy(instance);
      await provider.destroy(instance);
      await listShows([]);
    });

    test('a late start does not bring a destroyed instance back', async () => {
      const held = await create();
      await destroy(held);
      await provider.start(held);
      await listShows([]);
    });

    test('destroying one instance leaves another, also of the same name where that can be', async () => {
      const [doomed, spared] = [await boot(), await boot()];
      await destroy(doomed);
      await listShows([spared]);
    });

    testIf(!handsOutHosts)("one installation never sees another's instances", async () => {
      const { uid, id } = await boot();
      const stranger = await openProvider(subject());
      expect(await stranger.list()).toEqual([]);
      expect(await stranger.get(uid, id).catch(() => undefined)).toBeUndefined();
      // It can tell that they exist, for the day when it has lost its own Temporal.
      expect((await stranger.otherInstallations!()).length).toBe(
        (await provider.otherInstallations!()).length + 1,
      );
    });

    test("an instance's ID is no use without its UID", async () => {
      const { id } = await boot();
      expect(await provider.get(randomUUID(), id).catch(() => undefined)).toBeUndefined();
    });

    testIf(backDoor)(
      'an instance that was deleted out of band reads as gone, and what remains can be destroyed',
      async () => {
        const instance = await boot();
        await subject().deleteOutOfBand!(instance);
        await eventually(async () =>
          expect([undefined, 'gone', 'remnant']).toContain((await look(instance))?.state),
        );
        await destroy(instance);
        await listShows([]);
      },
    );

    testIf(backDoor)('labels and user data arrive as the text that they are', async () => {
      const awkward = `a "b" 'c' <d/> &amp; & $NAME $(reboot) \`e\` \\ é\r\nline two\\`;
      const request = {
        labels: { note: awkward, 'example.com/n': '007' },
        userData: `#!/bin/sh\n]]> ${awkward}\n`,
      };
      const received = await subject().received!(await boot(request));
      expect(received).toEqual(request);
    });

    test('its scope is the same each time', async () => {
      expect(await provider.scope()).toBe(await provider.scope());
    });
  });
}
