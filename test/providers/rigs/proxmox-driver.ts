import { randomUUID } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Instance, InstanceRequest } from '../../../providers';
import { fields } from '../../../providers/proxmox/schema';
import { proven } from '../../../providers/runtime/destroy';
import { dataFolder } from '../../support/folders';
import { until } from '../../support/waiting';
import { openProvider } from '../contract';
import { proxmoxRig } from './proxmox';

/** A cluster and a provider on it, without the rest of Tenure. */
export async function drivenProxmox(settings: object = {}, tls?: { cert: string; key: string }) {
  const [rig, dir, installation] = [await proxmoxRig(tls), dataFolder(), randomUUID()];
  mkdirSync(join(dir, 'secrets'));
  for (const [name, text] of Object.entries(rig.secrets)) writeFileSync(join(dir, 'secrets', name), text);
  /** Each call stands for a new process of the same installation. */
  const open = (more: object = {}) =>
    openProvider({ dir, settings: { ...rig.settings, ...settings, ...more } }, installation);
  const driver = await open();

  const request = (name: string, given: object = {}, rest: Partial<InstanceRequest> = {}) => ({
    ...{ uid: randomUUID(), name, labels: {}, ...rest },
    fields: fields.parse({ ...rig.fields, ...given }),
  });
  async function create(...wanted: Parameters<typeof request>) {
    const made = request(...wanted);
    return (await driver.get(made.uid, await driver.create(made)))!;
  }
  async function boot(...wanted: Parameters<typeof request>) {
    const instance = await create(...wanted);
    await driver.start(instance);
    await until(async () => (await read(instance)).addresses.length > 0);
    return read(instance);
  }
  const read = async ({ uid, id }: Instance) => (await driver.get(uid, id))!;
  const destroy = (instance: Instance) =>
    driver.destroy(instance, proven({ kind: 'toldTo', detail: 'A test.' }));
  async function close() {
    await rig.close();
    rmSync(dir, { recursive: true, force: true });
  }
  return { ...rig, dir, driver, open, request, create, boot, read, destroy, close };
}
