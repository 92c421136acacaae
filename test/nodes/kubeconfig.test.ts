import { once } from 'node:events';
import { appendFileSync, chmodSync } from 'node:fs';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { type Json, KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { asNode, putCluster, servedWithKubernetes } from '../support/with-kubernetes';

describeUnlessMissing(KUBERNETES_MISSING, 'a kubeconfig', () => {
  let plugin: string;
  const world = servedWithKubernetes(({ site }) => {
    plugin = site.write('get-token', `#!/bin/sh\nprintf '{"status":{"token":"%s"}}' "$TOKEN"\n`);
    chmodSync(plugin, 0o755);
    appendFileSync(join(site.dir, 'tenure.yaml'), stringify({ kubeconfigPlugins: [plugin] }));
  });

  function clusterWith(name: string, change: (cluster: Json, user: Json) => unknown) {
    const config = parse(world.cluster.kubeconfig());
    change(config.clusters[0].cluster, config.users[0]);
    world.site.write(`secrets/${name}`, stringify(config));
    return putCluster(world.site, name, { kubeconfig: { secret: name } });
  }
  const running = (command: string) => (_: Json, entry: Json) => {
    const env = [{ name: 'TOKEN', value: entry.user.token }];
    entry.user = { exec: { apiVersion: 'client.authentication.k8s.io/v1', command, env } };
  };

  test('gets its token from a plug-in that the configuration lists, and runs no other', async () => {
    await clusterWith('plugged', running(plugin));
    expect((await world.site.running('plugged', asNode({ cluster: 'plugged' }))).status.node).toMatchObject({
      healthy: true,
    });
    await expect(clusterWith('unlisted', running('true'))).rejects.toThrow('kubeconfigPlugins');
  });

  test('reaches its server through its proxy', async () => {
    const tunnels: string[] = [];
    const proxy = createServer().on('connect', (request, socket) => {
      tunnels.push(request.url!);
      const server = connect(Number(new URL(world.cluster.server).port), '127.0.0.1');
      for (const end of [socket, server]) end.on('error', () => {});
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket.pipe(server).pipe(socket);
    });
    await once(proxy.listen(0, '127.0.0.1').unref(), 'listening');
    await clusterWith(
      'proxied',
      (cluster) => (cluster['proxy-url'] = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`),
    );
    await world.site.running('proxied', asNode({ cluster: 'proxied' }));
    expect(new Set(tunnels)).toEqual(new Set([new URL(world.cluster.server).host]));
  });

  test("whose server has a path is refused without the cluster's own join address and CA", async () => {
    await expect(
      clusterWith('rancher', (cluster) => (cluster.server += '/k8s/clusters/c-1')),
    ).rejects.toThrow('spec.joinAddress and spec.ca');
  });
});
