// Tells the machines of a cluster that Tenure has taken over that it is now a managed one.
import pLimit from 'p-limit';
import { distributionOf } from '../../kubernetes/distributions';
import { identityOf, nodeIn, ownMember } from '../../kubernetes/identity';
import { expiryOfServer } from '../../kubernetes/takeover/probe';
import { CERTIFICATE_LIFE_MS } from '../../model/cluster/managed/plan';
import { accessOf } from '../../model/cluster/managed/state';
import { isVersion } from '../../model/cluster/managed/version';
import { isServer } from '../../model/machine/roles';
import type { EtcdRecord, MachineRecord } from '../../model/stored/machine';
import type { ClusterRecord } from '../../model/stored/owners';
import type { Dependencies } from '../dependencies';
import { REQUESTS_AT_ONCE } from '../runtime/pacing';

export async function enrolMachines(
  record: ClusterRecord,
  machines: MachineRecord[],
  { store, clusters, secrets }: Dependencies,
): Promise<void> {
  const spec = accessOf(record);
  const { version: wanted } = record.managed!.takeover!;
  const client = clusters.get(spec);
  const [nodes, { kubeconfig }] = await Promise.all([client.nodes.next(0), client.api()]);
  const api = kubeconfig.tls as Required<typeof kubeconfig.tls>;
  const { ca, cert, key } = spec.etcd!;
  const etcd = { ca: await secrets.text(ca), cert: await secrets.text(cert), key: await secrets.text(key) };

  /** An adopted host's certificates are older than its machine. If the host does not show them, the endpoint's count. */
  async function certifiedAtOf({ status: { addresses } }: MachineRecord): Promise<number> {
    const answers = await Promise.allSettled(
      addresses.flatMap((host) => [
        expiryOfServer({ host, port: 6443 }, api, store.clock),
        expiryOfServer({ host, port: 2379 }, etcd, store.clock),
      ]),
    );
    const shown = answers.flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []));
    const expiry = shown[0] ? Math.min(...shown) : await expiryOfServer(spec.endpoint!, api, store.clock);
    return Math.min(store.clock.now(), expiry - CERTIFICATE_LIFE_MS);
  }

  async function etcdRecordOf(machine: MachineRecord): Promise<EtcdRecord | undefined> {
    const { etcd: known } = machine.footprint;
    if (!known || known.memberId) return undefined;
    const members = await distributionOf(spec).etcdMembership(client, secrets, spec).members();
    return { ...known, memberId: ownMember(members, { ...identityOf(machine), etcd: known })?.id };
  }

  const limit = pLimit(REQUESTS_AT_ONCE);
  const enrol = async (machine: MachineRecord): Promise<void> => {
    const { name, uid } = machine.metadata;
    const kubelet = nodeIn(nodes, identityOf(machine))?.status?.nodeInfo?.kubeletVersion ?? wanted;
    await store.machines.observe(name, {
      uid,
      enrolment: {
        cluster: { spec, id: record.metadata.uid },
        version: isVersion(kubelet, wanted) ? wanted : kubelet,
        etcd: await etcdRecordOf(machine),
        certifiedAt: isServer(machine.spec.roles) ? await certifiedAtOf(machine) : undefined,
      },
    });
  };
  await Promise.all(machines.map((machine) => limit(() => enrol(machine))));
}
