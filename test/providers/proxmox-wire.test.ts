// The other tests of this provider run in the simulation. These have real sockets and real TLS.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { seedImage } from '../../providers';
import { options } from '../../providers/proxmox/schema';
import { dataFolder } from '../support/folders';
import { Authority } from '../support/pki';
import { drivenProxmox } from './rigs/proxmox-driver';

const dir = dataFolder();
const authority = new Authority(dir, 'pve-root-ca');
let pve: Awaited<ReturnType<typeof drivenProxmox>>;

beforeAll(async () => {
  pve = await drivenProxmox({ ca: { file: authority.certFile } }, authority.issue('/CN=pve1'));
});
afterAll(async () => {
  await pve.close();
  rmSync(dir, { recursive: true });
});

test('a VM gets its image byte for byte, boots, and is destroyed', async () => {
  const userData = '#!/bin/sh\necho "\r\n--é"\n';
  const instance = await pve.boot('wired', {}, { userData });
  expect(pve.imageOf('wired').equals(seedImage({ ...instance, userData, staticAddress: undefined }))).toBe(
    true,
  );
  await pve.destroy(instance);
  expect(await pve.traces('wired')).toEqual([]);
});

test('the token is not sent to a server whose certificate is not trusted', async () => {
  const before = pve.proxy.requests.length;
  await expect((await pve.open({ ca: undefined })).list()).rejects.toThrow('/etc/pve/pve-root-ca.pem');
  expect(pve.proxy.requests).toHaveLength(before);
});

test('a node whose port is closed is passed over', async () => {
  const closed = await pve.proxyTo('pve2');
  closed.close();
  const driver = await pve.open({ endpoint: closed.url, otherEndpoints: [pve.proxy.url] });
  expect(await driver.accountId()).toBe(await pve.driver.accountId());
});

test.each([
  ['only-the-secret', 'must have the form USER@REALM!NAME=SECRET'],
  ['tenure@pve!tenure=only-the-secret', 'refuses the token'],
])('the token %s gets an error that does not quote it', async (token, words) => {
  writeFileSync(join(dir, 'token'), token);
  const error = await (await pve.open({ token: { file: join(dir, 'token') } })).list().catch(String);
  expect(error).toContain(words);
  expect(error).not.toContain('only-the-secret');
});

test('an endpoint may be copied from a browser or from another tool, and may not do without TLS', () => {
  const parsed = (endpoint: string) =>
    options.safeParse({ endpoint, token: { env: 'TOKEN' } }).data?.endpoint;
  const endings = ['', '/', '/api2/json', '/api2/json/', '/#v1:0:18:4'];
  expect(endings.map((ending) => parsed(`https://pve.example:8006${ending}`))).toEqual(
    endings.map(() => 'https://pve.example:8006'),
  );
  expect(['http://pve.example:8006', 'http://localhost.example'].map(parsed)).toEqual([undefined, undefined]);
});
