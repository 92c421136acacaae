import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { FaultProxy, forwardTo, type Reply, type Request } from '../../support/fault-proxy';
import type { Json } from '../../support/kubernetes';
import { Authority } from '../../support/pki';
import { freePort } from '../../support/ports';
import { Program } from '../../support/program';
import { eventually } from '../../support/waiting';
import { counted, type Rig } from './rig';

export const VCENTER_MISSING =
  !process.env.TENURE_TEST_VCENTER && "Debian's golang-go and golang-github-vmware-govmomi-dev";

const PASSWORD = '<pass&word>';
const TEMPLATE = 'DC0_C0_RP0_VM0';

export const envelope = (status: number, content: string): Reply => ({
  status,
  body: `<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><soapenv:Body>${content}</soapenv:Body></soapenv:Envelope>`,
});
export const taskReply = (method: string, id: string) =>
  envelope(
    200,
    `<${method}Response xmlns="urn:vim25"><returnval type="Task">${id}</returnval></${method}Response>`,
  );

export const fault = (type: string, message: string) =>
  envelope(
    500,
    `<soapenv:Fault><faultcode>ServerFaultCode</faultcode><faultstring>${message}</faultstring><detail><${type}Fault xmlns="urn:vim25" xsi:type="${type}"/></detail></soapenv:Fault>`,
  );

export async function vsphereRig() {
  const dir = mkdtempSync(join(tmpdir(), 'tenure-test-'));
  const programs: Program[] = [];
  async function simulator() {
    const address = `127.0.0.1:${await freePort()}`;
    programs.push(
      new Program(process.env.TENURE_TEST_VCENTER!, [address, randomUUID()], { env: { TMPDIR: dir } }),
    );
    await eventually(() => fetch(`http://${address}/report`));
    return `http://${address}`;
  }
  const origin = await simulator();
  const control = async (path: string): Promise<Json> => (await fetch(origin + path)).json();
  const task = (given: Record<string, string>) => control(`/task?${new URLSearchParams(given)}`);
  const ca = new Authority(dir, 'vcenter');
  const forward = forwardTo(origin);
  // Debian's simulator lacks this method. vCenter answers like this for a guest without VMware Tools.
  const proxy = await FaultProxy.start(
    async (request) =>
      request.body.includes('<RebootGuest')
        ? fault('ToolsUnavailable', 'VMware Tools is not running in this virtual machine.')
        : forward(request),
    ca.issue('/CN=vcenter'),
  );

  const all = async (name: string): Promise<Json[]> =>
    (await control('/report')).vms.filter((vm: Json) => vm.name === name);
  const vm = async (name: string) => (await all(name))[0];
  /** See `operator.go`. */
  const act = async (verb: string, on = TEMPLATE, name = '') =>
    control(`/act?${new URLSearchParams({ verb, name, id: (await vm(on)).id })}`);
  const destroys =
    (id: string) =>
    ({ body }: Request) =>
      body.includes('<Destroy_Task') && body.includes(`>${id}<`);
  const extraConfig = async (name: string) =>
    Object.fromEntries((await vm(name)).config.ExtraConfig.map(({ Key, Value }: Json) => [Key, Value]));

  const rig: Rig = {
    proxy,
    settings: {
      type: 'vsphere',
      endpoint: proxy.url,
      user: 'vcsim',
      password: { secret: 'password' },
      ca: { file: ca.certFile },
    },
    elsewhere: async () => ({ endpoint: await simulator() }),
    secrets: { password: `${PASSWORD}\n` },
    fields: { template: TEMPLATE },
    missing: [
      [{ template: 'windows' }, 'no template windows'],
      [{ networks: ['lost'] }, 'no network lost'],
      [{ datastore: 'lost' }, 'no datastore lost'],
      [{ folder: 'a/lost' }, 'no folder a/lost'],
    ],
    throttled: { status: 429, body: '' },
    refused: fault('NoPermission', 'Permission to perform this operation was denied.'),
    emptyList: ({ body }) =>
      body.includes('<obj type="ContainerView"')
        ? envelope(200, '<RetrievePropertiesExResponse xmlns="urn:vim25"/>')
        : undefined,
    isCreate: ({ body }, name) => body.includes('<CloneVM_Task') && body.includes(`<name>${name}</name>`),

    traces: async (name) => (await all(name)).map(({ id }) => id),
    boots: async (name) => (await control('/report')).boots[name] ?? 0,
    async received(name) {
      const values = await extraConfig(name);
      const packed = values['guestinfo.userdata'];
      // VMware Tools reads no more of one value.
      if (packed.length > 64 * 1024) throw new Error('The guest cannot read its user data.');
      const bytes = Buffer.from(packed, 'base64');
      return {
        userData: String(values['guestinfo.userdata.encoding'] === 'gzip+base64' ? gunzipSync(bytes) : bytes),
        labels: JSON.parse(values['tenure.labels']),
      };
    },
    providerId: async (name) => `vsphere://${(await vm(name)).config.Uuid}`,

    neverUp: () => ({ networks: ['VM Network'] }),
    makeForeign: (name) => act('clone', TEMPLATE, name),
    stop: (name) => act('power-off', name),
    remove: (name) => act('power-off', name).then(() => act('destroy', name)),
    async attachVolume(name) {
      const fileName = '[LocalDS_0] pvc-1.vmdk';
      await act('attach', name, fileName);
      return async () => !(await control('/report')).deletedDisks.includes(fileName);
    },
    async shutDownAfter(name, gate) {
      void proxy.once(destroys((await vm(name)).id), async (pass) => {
        const id = await task({ name: 'destroy', state: 'running' });
        void gate.then(pass).then(() => task({ id, state: 'success' }));
        return taskReply('Destroy_Task', id);
      });
    },
    failDeletes: async (name) =>
      counted(proxy, destroys((await vm(name)).id), async () =>
        taskReply(
          'Destroy_Task',
          await task({
            name: 'destroy',
            state: 'error',
            message: 'Unable to access file since it is locked',
          }),
        ),
      ),
    async close() {
      proxy.close();
      await Promise.all(programs.map((program) => program.stop('SIGKILL')));
      rmSync(dir, { recursive: true, force: true });
    },
  };
  const reregister = async (name: string) => control(`/reregister?id=${(await vm(name)).id}`);
  return { ...rig, vm, task, act, reregister, extraConfig };
}
