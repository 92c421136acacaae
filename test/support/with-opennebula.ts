import { randomUUID } from 'node:crypto';
import { OpenNebula } from '../stand-ins/opennebula/server';
import { Installation } from './installation';

export const onOne = (spec: object = {}, instance: object = {}) => ({
  provider: 'one',
  instance: { template: 'ubuntu', ...instance },
  ...spec,
});

/** A VM that runs and never gets an address. */
export const stuckOnOne = (spec: object = {}) => onOne(spec, { networks: ['vlan'] });

/** A VM with the installation's tag, and by default a UID that no machine has. The installation must have another VM. */
export function strayOn(
  one: OpenNebula,
  name: string,
  { nameTag = name, held = false, uid = String(randomUUID()) } = {},
) {
  const installation = [...one.vms.values()].map((vm) => vm.single('TENURE_INSTALLATION')).find(Boolean);
  const tags = [
    `<TENURE_INSTALLATION>${installation}</TENURE_INSTALLATION>`,
    `<TENURE_UID>${uid}</TENURE_UID>`,
    nameTag && `<TENURE_NAME>${nameTag}</TENURE_NAME>`,
  ];
  return { uid, vm: one.instantiate('tenure', 0, name, held, `<T>${tags.join('')}</T>`) };
}

export function oneSettings(one: OpenNebula, settings: object = {}) {
  return {
    type: 'opennebula',
    endpoint: one.endpoint,
    auth: { secret: 'one-auth' },
    watchInterval: '500ms',
    ...settings,
  };
}

/** An installation with the providers `one` and `local`, which has not been started yet. */
export async function withOpenNebula(settings: object = {}) {
  const one = await OpenNebula.start();
  const site = await Installation.create();
  site.write('secrets/one-auth', `${one.auth}\n`);
  const providers = { one: oneSettings(one, settings), local: { type: 'local' } };
  site.configure(providers);
  return { one, site, providers, close: () => Promise.all([site.close(), one.close()]) };
}

/** The same, served for the whole of a test file. */
export function servedWithOpenNebula(settings: object = {}) {
  const world = {} as Awaited<ReturnType<typeof withOpenNebula>>;
  beforeAll(async () => {
    Object.assign(world, await withOpenNebula(settings));
    await world.site.start();
  });
  afterAll(() => world.close());
  return world;
}
