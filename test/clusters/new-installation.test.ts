// Tenure is lost together with its cluster. A snapshot on a real S3 server and its key are all that is left.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { Installation } from '../support/installation';
import { newKey, succeeds } from '../support/keys';
import {
  kubectlIn,
  Lab,
  LAB_MISSING,
  labCluster,
  labMachine,
  startApiBeside,
  startWorkerIn,
} from '../support/lab';
import { describeLong, exhaustive } from '../support/needs';
import { poolManifest } from '../support/pools';
import { S3_MISSING, S3Server } from '../support/s3';

describeLong(LAB_MISSING || S3_MISSING, 'a snapshot in an S3 store', () => {
  const stops: (() => Promise<unknown>)[] = [];
  afterAll(async () => {
    for (const stop of stops.reverse()) await stop();
  });

  exhaustive(test)(
    'is enough to bring its cluster back in a new installation',
    async () => {
      const [lab, next] = [await Lab.start(2), await Installation.create()];
      const { site: first, network, hosts } = lab;
      stops.push(
        () => lab.stop(),
        () => next.close(),
      );
      const s3 = await S3Server.start(next.dir);
      stops.push(() => s3.stop());
      await network.reach(s3.port);

      const { providers } = parse(readFileSync(join(first.dir, 'tenure.yaml'), 'utf8'));
      const settings = {
        encryption: { keys: [{ secret: 'key' }] },
        snapshotStores: { offsite: s3.settings },
      };
      for (const [name, text] of Object.entries({ ...S3Server.secrets, key: newKey() })) {
        first.write(`secrets/${name}`, text);
      }
      await Promise.all(first.programs.map((program) => program.stop()));
      await first.configure(providers, undefined, undefined, settings).start('api');
      await startWorkerIn(first, network);

      await first.tenure.clusters.put(labCluster('prod', { snapshots: { store: 'offsite' } }));
      const pool = { replicas: 1, naming: 'ordinal', template: labMachine('prod', 'control-plane') };
      await first.tenure.pools.put(poolManifest('control', pool));
      await first.tenure.clusters.waitUntilCurrent('prod');
      await lab.kubectl('prod', 'create configmap data');
      expect(await succeeds(first, 'snapshot', 'cluster', 'prod')).toContain('saved as s3://tenure/prod_');
      const [old] = await first.listed(1, { pool: 'control' });
      await Promise.all([
        hosts.get(old!.status.instanceId!)!.powerOff(),
        ...first.programs.map((program) => program.stop('SIGKILL')),
      ]);

      cpSync(join(first.dir, 'secrets'), join(next.dir, 'secrets'), { recursive: true });
      await startApiBeside(next.configure(providers, undefined, undefined, settings), network);
      await startWorkerIn(next, network);
      const restore = ['restore', 'cluster', 'prod', '--yes', '--wait'];
      expect((await next.cli(...restore)).stderr).toContain(
        `cannot confirm that ${old!.metadata.name} is off`,
      );
      expect(await succeeds(next, ...restore, '--assume-off')).toContain('cluster/prod restored');

      // The kubeconfig that the lost installation has issued still works, because the keys are the same.
      expect(await lab.kubectl('prod', 'get configmap data -o name')).toBe('configmap/data');
      const [server] = await next.listed(1, { pool: 'control' });
      const uids = await kubectlIn(network, next, 'prod', 'get nodes -o jsonpath={..labels.tenure/uid}');
      expect(uids).toBe(server!.metadata.uid);
      expect((await next.cli('doctor')).stdout).toContain('snapshot store offsite');
    },
    600_000,
  );
});
