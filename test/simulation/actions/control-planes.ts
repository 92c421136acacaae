// Machines and pools that are part of a control plane, and what goes wrong with one.
import { isServer, type Role } from '../../../model/machine/roles';
import type { ClusterRecord } from '../../../model/stored/owners';
import { kernel, SECOND } from '../kernel';
import type { World } from '../world';
import { forbidden } from '../world/kubernetes/api/errors';
import { FLAWS } from '../world/kubernetes/control-plane/joining';
import type { Actions, Turn } from './action';
import { faultMs } from './console';
import { edit, write } from './people/edits';
import { deleteMachine } from './people/machines';
import { drawPlatform, fileOf } from './people/manifests';
import { drawFate, isCrowded, pickTarget, subjectsOf } from './people/targets';
import { adminOf, persist, somebody, withOptions } from './people/tokens';

const serversOf = ({ records }: World) =>
  [...records.machines.values()].filter(({ spec }) => isServer(spec.roles));

export const serverPoolsOf = ({ records }: World, cluster?: string) =>
  [...records.pools.values()].filter(
    ({ spec: { template } }) =>
      isServer(template.roles) && template.cluster === (cluster ?? template.cluster),
  );

const pickServer = (turn: Turn) => pickTarget(turn, serversOf(turn.world), subjectsOf);

const pickServerPool = (turn: Turn) =>
  pickTarget(turn, serverPoolsOf(turn.world), ({ metadata }) => [metadata.name]);

const pickPlane = ({ world, random }: Turn) => random.pick([...world.controlPlanes.all]);

/** A Cluster whose manifest lets machines join its control plane. */
const pickCluster = ({ world, random }: Turn) =>
  random.pick(
    [...world.records.clusters.values()].filter(
      ({ spec, deletion }) => !deletion && (spec.endpoint ?? spec.etcd ?? spec.serverToken),
    ),
  );

type ClusterOf = Pick<ClusterRecord['spec'], 'distribution'> & { name: string };

/** RKE2 and k3s can run etcd and the API server on separate hosts. */
export function drawServerSpec(
  turn: Turn,
  { name, distribution }: ClusterOf,
  mayBeSplit: boolean,
  count = 1,
) {
  const { random } = turn;
  const platform = drawPlatform(turn, count);
  const both: Role[] = distribution === 'kubeadm' ? ['control-plane'] : ['control-plane', 'etcd'];
  const roles = mayBeSplit && random.chance(0.2) ? [random.pick(both)!] : both;
  return {
    provider: platform.name,
    instance: platform.instance(random),
    cluster: name,
    roles: random.chance(0.15) ? [...roles, 'worker'] : roles,
    onFailure: random.chance(0.05) ? 'keep' : undefined,
    timeouts: { create: random.pick(['5s', '1m', '2m', '2m', '5m', undefined]) },
  };
}

export function applyServerPool(turn: Turn, cluster: ClusterOf, replicas: number, isFirst: boolean) {
  const { random, say } = turn;
  const name = `${cluster.name}-${isFirst ? 'control' : 'more'}`;
  const spec = {
    replicas,
    naming: random.chance(0.2) ? 'ordinal' : undefined,
    template: drawServerSpec(turn, cluster, !isFirst, replicas + 1),
    unhealthyAfter: random.pick([{ Ready: '10s' }, { Ready: '1m' }, undefined]),
  };
  say(`admin applies pool ${name} (${replicas} of ${spec.template.roles})`, name, cluster.name);
  return write(turn, adminOf(turn.world), fileOf(turn, 'Pool', name, spec));
}

export function createServer(turn: Turn, cluster: ClusterOf, mayBeSplit: boolean) {
  const name = `${cluster.name}-cp-${turn.random.between(1, 4)}`;
  const spec = drawServerSpec(turn, cluster, mayBeSplit);
  turn.say(`admin creates machine ${name} (${spec.provider}, ${spec.roles})`, name, cluster.name);
  const file = fileOf(turn, 'Machine', name, spec);
  return persist(turn, () => adminOf(turn.world).tenure.machines.create(file as never));
}

const people: Actions = {
  growControlPlane: {
    weight: 1,
    run(turn) {
      const { world, random } = turn;
      const record = pickCluster(turn);
      if (!record || isCrowded(world) || serversOf(world).length >= 6) return;
      const cluster = { name: record.metadata.name, distribution: record.spec.distribution };
      const pools = serverPoolsOf(world, cluster.name).length;
      if (pools > 1 || random.chance(pools > 0 ? 0.8 : 0.4)) return createServer(turn, cluster, true);
      return applyServerPool(turn, cluster, random.between(1, 3 - pools), pools === 0);
    },
  },

  deleteServer: {
    weight: 0.8,
    run(turn) {
      const machine = pickServer(turn);
      return machine && deleteMachine(turn, machine);
    },
  },

  rebootServer: {
    weight: 0.6,
    run(turn) {
      const machine = turn.random.pick(
        serversOf(turn.world).filter(({ status }) => status.phase === 'Running'),
      );
      if (!machine) return;
      const [who, { name }] = [somebody(turn, 'operator'), machine.metadata];
      turn.say(`${who.name} asks to reboot machine ${name}`, ...subjectsOf(machine));
      return persist(turn, () => who.tenure.machines.maintain(name, 'reboot'));
    },
  },

  changeServerPool: {
    weight: 0.6,
    run(turn) {
      const { world, random, say } = turn;
      const { name } = pickServerPool(turn)?.metadata ?? {};
      if (!name) return;
      const [who, replicas] = [somebody(turn), random.pick([0, 1, 1, 2, 3, 3])!];
      const what = random.pick(['scales', 'scales', 'restarts', 'restarts', 'edits', 'deletes'])!;
      if (what === 'edits') {
        return edit(turn, { kind: 'Pool', name, what: 'instance' }, ({ template }) => {
          template.instance = world.platforms.get(template.provider)!.instance(random);
        });
      }
      const options = what === 'deletes' ? drawFate(turn) : {};
      say(
        `${who.name} ${what} pool ${name}${what === 'scales' ? ` to ${replicas}` : withOptions(options)}`,
        name,
      );
      const { pools } = who.tenure;
      return persist(turn, () => {
        if (what === 'scales') return pools.scale(name, replicas);
        return what === 'deletes' ? pools.delete(name, options) : pools.rollout(name, 'restart');
      });
    },
  },

  /** This is how a control plane becomes all Tenure's. */
  retireForeignServer: {
    weight: 0.5,
    run(turn) {
      const { world, say } = turn;
      const plane = pickPlane(turn);
      const serving = [...(plane?.servers ?? [])].filter(({ servesApi }) => servesApi);
      const server = serving.find(({ host }) => host.provider === 'outside');
      if (!plane || !server || serving.length < 2 || plane.etcd.whyCannotRemove(server.member!)) return;
      const { cluster } = plane;
      say(`a person takes the server ${server.nodeName} out of ${cluster.name}`, cluster.name);
      plane.removeMember(server.member!, 'person');
      server.host.destroy('person');
      cluster.after(0, () => cluster.api.objects.delete('nodes', server.nodeName));
      world.controlPlanes.lose(server.host);
    },
  },

  /** Tenure has to ask the cluster whether anything of it survives, and gets no answer for a while. */
  deleteClusterThatCannotTell: {
    weight: 0.4,
    async run(turn) {
      const { world, random, say } = turn;
      const { name, api } =
        random.weighted([...world.clusters.values()], ({ kubelets }) => kubelets.size) ?? {};
      if (!name || !api || !world.records.clusters.has(name) || api.link.state !== 'up') return;
      const isRefusing = random.chance(0.3);
      say(`admin deletes cluster ${name}, while its API ${isRefusing ? 'refuses Tenure' : 'is away'}`, name);
      const end = isRefusing
        ? api.refuse(forbidden)
        : () => (api.link.set('up'), world.clusters.get(name)?.resume());
      if (!isRefusing) api.link.set(random.pick(['refusing', 'silent'] as const)!);
      world.lasting(random.spread(5 * SECOND, 40 * SECOND), end);
      await kernel.sleep(random.spread(1, 3 * SECOND));
      return persist(turn, () => adminOf(world).tenure.clusters.delete(name));
    },
  },
};

const faults: Actions = {
  stopEtcdMember: {
    weight: 0.4,
    run(turn) {
      const { world, random, say } = turn;
      const plane = pickPlane(turn);
      const member = random.pick(plane?.etcd.members.filter(({ isUp }) => isUp) ?? []);
      if (!plane || !member) return;
      say(`the ${member} of ${plane.cluster.name} stops for a while`, plane.cluster.name, member.host.name);
      member.isStopped = true;
      plane.refresh();
      world.lasting(faultMs(random), () => {
        member.isStopped = false;
        plane.tell(member, 'runs again');
      });
    },
  },

  loseServer: {
    weight: 0.25,
    run({ world, random, say }) {
      const host = random.pick([...world.controlPlanes.servers.keys()].filter(({ tags }) => tags));
      const { console } = world.platforms.get(host?.provider ?? '') ?? {};
      if (!host || !console?.delete) return;
      say(`the control-plane ${host} dies`, host.name, host.tags!.name);
      console.delete(host, 'fault');
    },
  },

  spoilServerJoins: {
    weight: 0.5,
    run({ world, random, say }) {
      const { controlPlanes } = world;
      if (controlPlanes.flaw) return;
      controlPlanes.flaw = random.pick(FLAWS);
      say(`control-plane hosts that begin now have the flaw ${controlPlanes.flaw}`, 'control planes');
      world.lasting(random.spread(2 * SECOND, 40 * SECOND), () => (controlPlanes.flaw = undefined));
    },
  },

  blockSupervisor: {
    weight: 0.2,
    run(turn) {
      const { cluster, supervisorLink } = pickPlane(turn) ?? {};
      if (cluster?.distribution !== 'rke2') return;
      turn.say(`a firewall keeps Tenure from the supervisor of ${cluster.name}`, cluster.name);
      supervisorLink!.set('silent');
      turn.world.lasting(faultMs(turn.random), () => supervisorLink!.heal());
    },
  },

  deleteServerNode: {
    weight: 0.3,
    run(turn) {
      const machine = pickServer(turn);
      const { objects, isServing } = turn.world.clusters.get(machine?.spec.cluster ?? '')?.api ?? {};
      if (!machine || !isServing || !objects?.get('nodes', machine.metadata.name)) return;
      turn.say(`a person deletes the Node ${machine.metadata.name} with kubectl`, ...subjectsOf(machine));
      objects.delete('nodes', machine.metadata.name);
    },
  },
};

export const controlPlaneActions: Actions = { ...people, ...faults };
