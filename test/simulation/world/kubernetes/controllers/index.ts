import { collectPods } from '../api/controllers/pods';
import type { Cluster } from '../cluster';
import { runCloudController } from './cloud';
import { runNodeAgents } from './node-agents';
import { monitorNodes } from './node-lifecycle';
import { schedulePods } from './scheduler';
import { requestServingCertificates } from './serving-certificates';
import { evictForTaints } from './taint-eviction';
import { attachVolumes } from './volumes';

export function startControllers(cluster: Cluster) {
  collectPods(cluster.api.objects);
  for (const start of [
    monitorNodes,
    evictForTaints,
    schedulePods,
    attachVolumes,
    runNodeAgents,
    requestServingCertificates,
  ]) {
    start(cluster);
  }
  if (cluster.cloudController) runCloudController(cluster);
}
