// What goes wrong with kubelets and with joins, and the nodes that people join by hand.
import { DAY, HOUR, kernel, MINUTE, SECOND } from '../kernel';
import { askForCertificate } from '../world/kubernetes/controllers/serving-certificates';
import type { Kubelet } from '../world/kubernetes/kubelet';
import type { Actions, Turn } from './action';
import { faultMs } from './console';
import { type NodeTurn, onCluster, onNode } from './nodes';
import { makeStray } from './strays';

const NOT_HEALTHY = 'PLEG is not healthy';

export function restart({ world, kubelet, say }: NodeTurn, downMs: number) {
  if (!kubelet.isRunning) return;
  say(`the kubelet of % is stopped, and started after ${downMs} ms`);
  kubelet.stop();
  world.lasting(downMs, () => kubelet.start());
}

async function beNotReady({ world, kubelet, say }: NodeTurn, ms: number) {
  if (kubelet.notReady) return;
  say(`for ${ms} ms, % is not Ready`);
  kubelet.setNotReady(NOT_HEALTHY);
  await new Promise<void>((resolve) => world.lasting(ms, resolve));
  kubelet.setNotReady(undefined);
}

/** Its Node then has nothing of Tenure's on it. Few nodes are adopted, so chance alone would seldom do this to one. */
function registerAgainOnceAdopted({ world, random }: Turn, kubelet: Kubelet) {
  const { cluster, host, nodeName } = kubelet;
  const forget = world.on('machineChanged', ({ metadata, status }) => {
    if (metadata.uid !== host.tags?.uid || status.phase !== 'Running') return;
    forget();
    cluster.after(random.spread(100, 5 * SECOND), () => {
      if (!kubelet.node || !kubelet.isInTouch) return;
      world.tell(`kubectl delete node ${nodeName}, and its kubelet is restarted`, nodeName);
      cluster.api.objects.delete('nodes', nodeName);
      kubelet.stop();
      kubelet.start();
    });
  });
  world.lasting(DAY, forget);
}

export const kubeletActions: Actions = {
  restartKubelet: onNode(
    0.6,
    (turn) => restart(turn, turn.random.chance(0.6) ? turn.random.spread(10, SECOND) : faultMs(turn.random)),
    ({ node }) => (node ? 1 : 10),
  ),

  breakKubelet: onNode(0.6, (turn) => beNotReady(turn, faultMs(turn.random))),

  flapKubelet: onNode(0.4, async (turn) => {
    const { random } = turn;
    const longestMs = random.pick([2 * SECOND, 20 * SECOND, 2 * MINUTE])!;
    for (let left = random.between(2, 5); left > 0 && turn.kubelet.host.isOn; left--) {
      await beNotReady(turn, random.spread(200, longestMs));
      await kernel.sleep(random.spread(200, 10 * SECOND));
    }
  }),

  /** The clock stays wrong. It shows only in the time of a condition that changes. */
  skewClock: onNode(0.5, (turn) => {
    const { random, kubelet, say } = turn;
    kubelet.host.skewMs = random.spread(MINUTE, DAY) * random.pick([-1, -1, 1])!;
    say(`the clock of % is off by ${kubelet.host.skewMs} ms`);
    return random.chance(0.7) && beNotReady(turn, random.spread(SECOND, 20 * SECOND));
  }),

  pressureKubelet: onNode(0.2, ({ world, random, kubelet, say }) => {
    const report = (problem?: string) => Object.assign(kubelet, { problem }).report();
    const [problem, ms] = [random.pick(['DiskPressure', 'MemoryPressure']), faultMs(random)];
    say(`for ${ms} ms, % has ${problem}`);
    report(problem);
    world.lasting(ms, () => report());
  }),

  askForCertificate: onNode(
    0.4,
    ({ random, kubelet, cluster, say }) => {
      const more = random.pick([[], ['192.0.2.200'], ['kubernetes.default.svc'], ['another-node']])!;
      say(
        `the kubelet of % asks for a serving certificate, with ${more[0] ?? 'nothing'} beside its own names`,
      );
      cluster.after(0, () => askForCertificate(kubelet, more));
    },
    ({ isInTouch, options }) => Number(isInTouch) * (options.asksForCertificate ? 5 : 1),
  ),

  slowKubelet: onNode(0.3, ({ world, random, kubelet, say }) => {
    kubelet.lagMs = random.spread(SECOND, 20 * SECOND);
    say(`the kubelet of % lags by up to ${kubelet.lagMs} ms`);
    world.lasting(random.spread(10 * SECOND, HOUR), () => (kubelet.lagMs = 0));
  }),

  jamRuntime: onNode(0.3, ({ world, random, kubelet, say }) => {
    const ms = faultMs(random);
    say(`for ${ms} ms, no pod can end on %`);
    kubelet.runtime.isStuck = true;
    world.lasting(ms, () => {
      kubelet.runtime.isStuck = false;
      kubelet.wake();
    });
  }),

  spoilJoins: onCluster(0.4, ({ world, random, cluster, say }) => {
    const [flaw, ms] = [
      random.pick(['fails', 'hangs', 'neverReady'] as const),
      random.spread(SECOND, 15 * SECOND),
    ];
    say(`for ${ms} ms, each join to % goes wrong (${flaw})`);
    cluster.joinFlaw = flaw;
    world.lasting(ms, () => (cluster.joinFlaw = undefined));
  }),

  joinByHand: {
    weight: 1.2,
    run(turn) {
      const { world, random } = turn;
      const cluster = random.pick([...world.clusters.values()].filter(({ api }) => api.isServing));
      const platforms = [...world.platforms.values()];
      const platform = random.pick(
        platforms.filter(({ features, console }) => features.adoption && console.delete),
      );
      const name = `old-${random.uuid().slice(0, 4)}`;
      const host = cluster && platform && makeStray(turn, platform, `a node of ${cluster.name}`, { name });
      if (!host) return;
      const kubelet = cluster.joinByHand(host);
      if (random.chance(0.4)) registerAgainOnceAdopted(turn, kubelet);
      cluster.after(SECOND, () => cluster.workloads.grow());
      // Whoever deletes a node by hand tidies up after it.
      const forget = world.on('hostDestroyed', (gone, by) => {
        if (gone !== host) return;
        forget();
        if (by === 'person' && !host.tags) {
          cluster.after(SECOND, () => cluster.api.objects.delete('nodes', name));
        }
      });
    },
  },
};
