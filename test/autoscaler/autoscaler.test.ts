// The real Cluster Autoscaler, with the permissions and flags in `deploy/`. TENURE_TEST_AUTOSCALER names its program.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { serveAutoscaler } from '../support/autoscaler';
import { ROOT } from '../support/installation';
import { flags, kubernetesProgram } from '../support/kubernetes';
import { TestPool } from '../support/pools';
import { freePort } from '../support/ports';
import { Program } from '../support/program';
import { until } from '../support/waiting';
import { asNode, PODS, putCluster, withKubernetes } from '../support/with-kubernetes';

const { TENURE_TEST_AUTOSCALER: AUTOSCALER } = process.env;
const MANIFEST = join(ROOT, 'deploy/autoscaler.yaml');

(AUTOSCALER ? test : test.skip)(
  'a pending pod brings a machine from the pool that has room, and an idle machine goes',
  async () => {
    const world = await withKubernetes();
    const { site, cluster } = world;
    const programs: Program[] = [];
    try {
      const { cloudConfig } = await serveAutoscaler(world);
      await site.start();
      await putCluster(site, 'prod');
      // The autoscaler does nothing in a cluster that has no Ready Node.
      await site.running('fixed', asNode({ node: { taints: [{ key: 'reserved', effect: 'NoSchedule' }] } }));
      const [full, roomy] = ['full', 'roomy'].map((name) => new TestPool(world, name));
      // It prefers the pool that wastes less.
      await full!.put({
        replicas: 0,
        autoscale: { min: 0, max: 3, node: { cpu: 3, memory: '8Gi' } },
        template: asNode({ instance: { template: 'ubuntu', memory: '1Ti' } }),
      });
      await roomy!.put({
        replicas: 0,
        autoscale: { min: 0, max: 3, node: { cpu: 4, memory: '16Gi' } },
        template: asNode(),
      });

      await cluster.kubectl(`apply -f ${MANIFEST}`);
      const token = (await cluster.kubectl('create token cluster-autoscaler -n kube-system')).trim();
      const deployment = parseAllDocuments(readFileSync(MANIFEST, 'utf8')).at(-1)!.toJS();
      const soon = ['scale-down-unneeded-time', 'scale-down-delay-after-add', 'scan-interval'].map((flag) => [
        flag,
        '3s',
      ]);
      const own = {
        kubeconfig: site.write('autoscaler-kubeconfig', cluster.kubeconfig(token)),
        'cloud-config': cloudConfig('prod'),
        address: `127.0.0.1:${await freePort()}`,
        ...Object.fromEntries(soon),
      };
      programs.push(
        new Program(
          kubernetesProgram('kube-scheduler'),
          flags({ kubeconfig: join(cluster.dir, 'admin'), 'secure-port': 0, 'leader-elect': false }),
        ),
        new Program(AUTOSCALER!, [
          ...deployment.spec.template.spec.containers[0].command.slice(1),
          ...flags(own),
        ]),
      );

      const containers = [
        { name: 'app', image: 'app', resources: { requests: { cpu: '3', memory: '1Gi' } } },
      ];
      for (const name of ['stays', 'leaves']) {
        await cluster.create(PODS, { metadata: { name }, spec: { containers } });
      }
      const nodeOf = (name: string) =>
        until(async () => (await cluster.find(`${PODS}/${name}`)).spec.nodeName, 200_000);
      const [busy, idle] = [await nodeOf('stays'), await nodeOf('leaves')];
      expect(roomy!.vms.map(({ name }) => name).sort()).toEqual([busy, idle].sort());
      expect(full!.everyVm).not.toEqual([]);
      await full!.shows({ desired: 0 });

      await cluster.admin.call('DELETE', `${PODS}/leaves`);
      await until(() => roomy!.vms.length === 1, 200_000);
      await roomy!.shows({ desired: 1, settled: true });
      expect([roomy!.vms[0]!.name, roomy!.everyVm.length]).toEqual([busy, 2]);
      expect(programs[1]!.stderr).not.toContain('forbidden');
    } catch (error) {
      console.error(programs[1]?.stderr.slice(-8_000));
      throw error;
    } finally {
      await Promise.all(programs.map((program) => program.stop('SIGKILL')));
      await world.close();
    }
  },
  600_000,
);
