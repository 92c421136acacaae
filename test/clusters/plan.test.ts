import { afterRequest, type FoundingRequest } from '../../model/cluster/managed/founding';
import { evenEtcdWarning } from '../../model/cluster/managed/inventory';
import { planCluster } from '../../model/cluster/managed/plan';
import { whyVersionIsRefused } from '../../model/cluster/managed/skew';
import { managedStatusOf } from '../../model/cluster/managed/status';
import { withVersion } from '../../model/cluster/managed/version';
import { memberOf, overdueAt } from '../../model/pool/members';
import { revisionOf } from '../../model/pool/revisions';
import type { Founding } from '../../model/stored/owners';

const [OLD, NEW] = ['v1.33.4', 'v1.34.3'];
const NOW = Date.parse('2030-01-01T00:00:00Z');
const DAY_MS = 86_400_000;

function pool(name: string, roles: string[], version: string, status: object = {}, replicas = 1) {
  return {
    metadata: { name, uid: name },
    spec: { replicas, template: { roles } },
    version,
    status: { settled: true, message: 'Busy.', ...status },
  };
}

function machine(
  name: string,
  of: ReturnType<typeof pool> | string[],
  version: string,
  { ageDays = 1, status = {} } = {},
) {
  return {
    metadata: { name, uid: name, creationTimestamp: new Date(NOW - ageDays * DAY_MS).toISOString() },
    spec: { roles: Array.isArray(of) ? of : of.spec.template.roles },
    owner: Array.isArray(of) ? undefined : { uid: of.metadata.uid, revision: revisionOf(of as never) },
    footprint: { served: true },
    status: { phase: 'Running', instanceState: 'running', version, node: { healthy: true }, ...status },
  };
}

/** A founded cluster that wants the new version. */
function inventory(
  versions: [controlPlane: string, workers: string],
  pools: object[],
  machines: object[],
  cluster: object = {},
) {
  const managed = {
    hasKeys: true,
    isSetUp: true,
    controlPlaneComplete: true,
    addons: 'same',
    controlPlaneVersion: versions[0],
    workerVersion: versions[1],
  };
  const base = {
    metadata: { name: 'prod' },
    spec: { distribution: 'rke2', version: NEW },
    status: {},
    founding: { foundedAt: 'then' },
    managed,
  };
  return { cluster: { ...base, ...cluster }, pools, machines } as never;
}

const actions = (given: never) =>
  planCluster(given, 'same', NOW).map((action) =>
    [action.type, 'pool' in action ? action.pool.metadata.name : ''].join(' ').trim(),
  );
const status = (given: never) => managedStatusOf(given, [], NOW);

test('a machine whose adoption has not learnt its version yet is under none, and holds nothing up', () => {
  const machines = [
    machine('first', ['control-plane', 'etcd'], NEW),
    machine('adopted', ['worker'], undefined as never),
  ];
  const given = inventory([NEW, NEW], [], machines);
  expect([status(given).versions, actions(given)]).toEqual([
    [{ version: NEW, controlPlane: 1, workers: 0 }],
    [],
  ]);
});

describe('an upgrade', () => {
  const pools = (etcd: string, api: string, apps: string, etcdStatus = {}) =>
    [
      pool('api', ['control-plane'], api),
      pool('etcd', ['etcd'], etcd, etcdStatus),
      pool('apps', ['worker'], apps),
    ] as const;
  const at = (cluster: [string, string], given: ReturnType<typeof pools>, extra: object[] = []) =>
    inventory(
      cluster,
      [...given],
      [...given.map((each) => machine(`${each.metadata.name}-1`, each, each.version)), ...extra],
    );

  test('takes a snapshot, rolls etcd, the control plane, the components, and the worker pools, in that order', () => {
    expect([
      actions(at([OLD, OLD], pools(OLD, OLD, OLD))),
      actions(at([NEW, OLD], pools(OLD, OLD, OLD))),
      actions(at([NEW, OLD], pools(NEW, OLD, OLD, { settled: false }))),
      actions(at([NEW, OLD], pools(NEW, OLD, OLD))),
      actions(at([NEW, OLD], pools(NEW, NEW, OLD))),
      actions(at([NEW, NEW], pools(NEW, NEW, OLD))),
      actions(at([NEW, NEW], pools(NEW, NEW, NEW))),
    ]).toEqual([
      ['beginUpgrade'],
      ['setPoolVersion etcd'],
      [],
      ['setPoolVersion api'],
      ['finishUpgrade'],
      ['setPoolVersion apps'],
      [],
    ]);
    expect(status(at([NEW, NEW], pools(NEW, NEW, NEW)))).toMatchObject({
      version: NEW,
      waitingFor: '',
      warnings: [],
    });
  });

  test('does not begin while a control-plane Node is not Ready', () => {
    const sick = at([OLD, OLD], pools(OLD, OLD, OLD), [
      machine('sick', ['control-plane'], OLD, { status: { node: { healthy: false } } }),
    ]);
    expect([actions(sick), status(sick).waitingFor]).toEqual([
      [],
      `The upgrade to ${NEW} is waiting for the Node of sick to be Ready.`,
    ]);
  });

  test('leaves the worker nodes alone while a control-plane machine outside any pool has the old version', () => {
    const single = at([NEW, OLD], pools(NEW, NEW, OLD), [machine('single', ['control-plane'], OLD)]);
    expect(actions(single)).toEqual([]);
    expect(status(single)).toMatchObject({
      stalled: true,
      waitingFor: expect.stringContaining('No pool replaces single'),
      versions: [
        { version: OLD, controlPlane: 1, workers: 1 },
        { version: NEW, controlPlane: 2, workers: 0 },
      ],
    });
  });

  test('that is taken back is not over until its pool has the old version again', () => {
    const control = pool('control', ['control-plane', 'etcd'], NEW, { settled: false });
    const back = inventory([OLD, OLD], [control], [machine('old', control, OLD)], {
      spec: { distribution: 'rke2', version: OLD },
    });
    expect([actions(back), status(back).waitingFor]).toEqual([
      ['setPoolVersion control'],
      `Taking the pool control back to ${OLD}.`,
    ]);
  });

  test('is not taken back once a machine has the new version, even if the API had not seen that yet', () => {
    const control = pool('control', ['control-plane', 'etcd'], NEW, { settled: false });
    const raced = inventory([NEW, OLD], [control], [machine('new', control, NEW)], {
      spec: { distribution: 'rke2', version: OLD },
    });
    expect([actions(raced), status(raced).stalled]).toEqual([[], true]);
  });

  test('that is taken back too late does not go on to the worker nodes', () => {
    const control = pool('control', ['control-plane', 'etcd'], NEW);
    const late = inventory([NEW, OLD], [control], [machine('new', control, NEW)], {
      spec: { distribution: 'rke2', version: OLD },
    });
    expect([actions(late), status(late).stalled]).toEqual([[], true]);
  });

  const running = (...versions: [string, number][]) =>
    ({
      spec: { version: versions.at(-1)![0] },
      status: { versions: versions.map(([version, controlPlane]) => ({ version, controlPlane })) },
    }) as never;
  test.each([
    ['a patch release', running([OLD, 3]), 'v1.33.10', undefined],
    ['the next minor version', running([OLD, 3]), NEW, undefined],
    ['a later release of RKE2', running(['v1.33.4+rke2r2', 3]), 'v1.33.4+rke2r10', undefined],
    ['an earlier release of RKE2', running(['v1.33.4+rke2r2', 3]), 'v1.33.4+rke2r1', 'downgrade'],
    ['an earlier patch release', running([OLD, 3]), 'v1.33.3', 'downgrade'],
    ['a skipped minor version', running([OLD, 3]), 'v1.35.0', 'skip a minor'],
    ['a second upgrade in the middle of the first', running([OLD, 2], [NEW, 1]), 'v1.35.0', 'skip a minor'],
    ['a kubelet three minor versions behind', running(['v1.31.0', 0], [OLD, 3]), NEW, undefined],
    [
      'a kubelet four minor versions behind',
      running(['v1.31.0', 0], [NEW, 3]),
      'v1.35.0',
      'ahead of the worker nodes that run v1.31.0',
    ],
  ])('to %s is decided rightly', (_, cluster, wanted, words) => {
    expect(whyVersionIsRefused(cluster, wanted)).toEqual(words && expect.stringContaining(words));
  });
});

test('a control-plane pool is restarted once, before its certificates expire', () => {
  const control = pool('control', ['control-plane', 'etcd'], NEW);
  const aged = (ageDays: number, current: object = control) =>
    inventory([NEW, NEW], [current], [machine('old', control, NEW, { ageDays })]);
  expect([aged(269), aged(271), aged(271, { ...control, restarts: 1 })].map(actions)).toEqual([
    [],
    ['renewPool control'],
    [],
  ]);
  expect(status(aged(271)).warnings).toEqual([expect.stringContaining('certificates of old expire')]);
});

test('worker nodes are admitted only when every control-plane pool has its machines', () => {
  const control = pool('control', ['control-plane', 'etcd'], NEW, { settled: false }, 3);
  const managed = {
    hasKeys: true,
    isSetUp: true,
    addons: 'same',
    controlPlaneVersion: NEW,
    workerVersion: NEW,
  };
  const joined = (count: number) =>
    inventory(
      [NEW, NEW],
      [control],
      Array.from({ length: count }, (_, index) => machine(`c${index}`, control, NEW)),
      { managed },
    );
  expect([2, 3].map(joined).map(actions)).toEqual([[], ['admitWorkers']]);
});

test('an even number of etcd members gets a warning', () => {
  const members = (...replicas: number[]) =>
    evenEtcdWarning(
      inventory(
        [NEW, NEW],
        replicas.map((each) => pool('p', ['etcd'], NEW, {}, each)),
        [],
      ),
    );
  expect([members(3), members(1, 2), members(0), members(2)]).toEqual([
    undefined,
    undefined,
    undefined,
    expect.stringContaining('2 etcd members'),
  ]);
});

test('a pool does not replace a founder whose Node is still waiting for the network plug-in', () => {
  const node = {
    healthy: false,
    gone: false,
    problems: [{ type: 'Ready', status: 'False', since: new Date(0).toISOString() }],
  };
  const dueAt = (footprint: object) =>
    overdueAt(
      memberOf({ ...machine('first', [], NEW, { status: { node } }), footprint } as never),
      {} as never,
    );
  expect([dueAt({ neverReady: true }), dueAt({})]).toEqual([undefined, 300_000]);
});

test('the revision of a pool outside a managed cluster is the one that it has always had', () => {
  expect(revisionOf({ spec: { template: { provider: 'local', instance: {} } } } as never)).toBe('9eb8cdac');
});

test('{{version}} is filled in everywhere in the instance and in inline user data, and only for a managed cluster', () => {
  const spec = {
    instance: { disks: [{ image: 'k8s-{{ Version }}' }], cpu: 2 },
    userData: '{{version}} {{ v1.local_hostname }}',
  };
  expect(withVersion(spec, NEW)).toEqual({
    instance: { disks: [{ image: `k8s-${NEW}` }], cpu: 2 },
    userData: `${NEW} {{ v1.local_hostname }}`,
  });
  expect(withVersion(spec, undefined)).toEqual(spec);
});

test('in every order of requests, a cluster is founded at most once, and never by a machine that has resigned', () => {
  const machines = ['a', 'b'].map((uid) => ({ name: uid, uid }));
  const requests = machines.flatMap((machine): FoundingRequest[] => [
    ...[undefined, 'a', 'b'].map((after) => ({ action: 'claim' as const, machine, after })),
    { action: 'finish', machine },
    { action: 'resign', machine },
  ]);
  const states = new Map<string, Founding>([['{}', {}]]);
  for (const before of states.values()) {
    for (const request of requests) {
      const after = afterRequest(before, request, new Date(NOW));
      states.set(JSON.stringify(after), after);
      if (before.foundedAt) expect(after).toBe(before);
      else if (after.foundedAt) expect(before).toEqual({ founder: request.machine });
      if (before.founder && after.founder!.uid !== before.founder.uid) {
        expect(request).toMatchObject({ after: before.founder.uid });
      }
    }
  }
  expect(states.size).toBe(7);
});
