// The files of snapshots: in a folder and on a real S3 server, and as the database that a real etcd starts from.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { systemClock } from '../../io/clock';
import { pathOf, prune, snapshotsIn } from '../../io/snapshots/catalog';
import { openSnapshot, writeSnapshot } from '../../io/snapshots/sealed';
import type { SnapshotStore } from '../../io/snapshots/store';
import { SnapshotStores } from '../../io/snapshots/stores';
import { MembershipByApi } from '../../kubernetes/kubeadm/etcd';
import { readSnapshot } from '../../kubernetes/managed/etcd-snapshot';
import { HANDOVER_FOLDER } from '../../kubernetes/managed/handover';
import { generateKeys } from '../../kubernetes/managed/keys';
import { asNewCluster } from '../../kubernetes/restore/database';
import { type EtcdFolders, placeDatabase } from '../../kubernetes/restore/script';
import { SnapshotReader } from '../../kubernetes/restore/snapshot';
import { revisionAt } from '../../model/cluster/restore/rules';
import { parseConfig } from '../../workers/config';
import { TestClock } from '../support/clock';
import { Etcd } from '../support/etcd';
import { KUBERNETES_MISSING, kubernetesProgram } from '../support/kubernetes';
import { describeUnlessMissing, eachVariant } from '../support/needs';
import { buildEtcd } from '../support/programs';
import { S3_MISSING, S3Server } from '../support/s3';
import { eventually } from '../support/waiting';

/** The first test of a version of etcd builds it. */
const BUILD_MS = 900_000;

const dir = mkdtempSync(join(tmpdir(), 'tenure-snapshots-'));
const key = randomBytes(32);
const encryption = { keys: [{ secret: 'key' }] };
const storesFor = async (snapshotStores: object) =>
  new SnapshotStores(await parseConfig({ encryption, snapshotStores }, dir));
const idOn = (day: number) => `202501${day}T030000.000Z`;
afterAll(() => rmSync(dir, { recursive: true, force: true }));

describeUnlessMissing(S3_MISSING, 'a snapshot store', () => {
  let s3: S3Server;
  let stores: SnapshotStores;
  beforeAll(async () => {
    s3 = await S3Server.start(dir);
    mkdirSync(join(dir, 'secrets'));
    for (const [name, text] of Object.entries(S3Server.secrets)) {
      writeFileSync(join(dir, 'secrets', name), `${text}\n`);
    }
    stores = await storesFor({
      folder: { type: 'folder', path: 'elsewhere' },
      s3: { ...s3.settings, prefix: '/backups/etcd/' },
      'no-bucket': { ...s3.settings, bucket: 'missing' },
      'wrong-key': { ...s3.settings, accessKey: { id: { secret: 's3-id' }, secret: { secret: 's3-id' } } },
    });
  });
  afterAll(() => s3?.stop());

  describe.each(['folder', 's3'])('of the type %s', (type) => {
    let store: SnapshotStore;
    let cluster: { name: string; uid: string };
    beforeEach(async () => {
      [store, cluster] = [await stores.get(type), { name: 'prod', uid: randomBytes(4).toString('hex') }];
    });
    const write = (
      day: number,
      plain: AsyncIterable<Uint8Array> = Readable.from([randomBytes(100)]),
      to = store,
    ) =>
      writeSnapshot(to, pathOf(cluster, idOn(day), 'v1.34.3+k3s1'), plain, {
        key,
        note: { label: 'upgrade', text: 'the keys' },
      });
    const ids = async () => (await snapshotsIn(store, cluster)).map(({ id }) => id);

    test('keeps a snapshot of several parts sealed, with its note, and lists it without the key', async () => {
      const plain = Buffer.concat([Buffer.from('a Secret'), randomBytes(6 * 2 ** 20)]);
      await write(10, Readable.from([plain]));
      const [listed] = await snapshotsIn(store, cluster);
      expect(listed).toMatchObject({
        id: idOn(10),
        version: 'v1.34.3+k3s1',
        size: plain.length,
        reason: 'upgrade',
      });

      const stored = await buffer(store.read(listed!.path));
      expect([stored.includes('a Secret'), stored.includes('the keys')]).toEqual([false, false]);
      const opened = await openSnapshot(store, listed!.path, [key]);
      expect([opened.note, (await buffer(opened.plain)).equals(plain)]).toEqual(['the keys', true]);
      await expect(openSnapshot(store, listed!.path, [randomBytes(32)])).rejects.toThrow('Add that key');
    });

    test('keeps nothing of a snapshot whose source breaks off, or that it has not stored whole', async () => {
      async function* breakingOff() {
        yield randomBytes(6 * 2 ** 20);
        throw new Error('etcd has gone');
      }
      await expect(write(10, breakingOff())).rejects.toThrow(/^etcd has gone/);
      const losing: SnapshotStore = Object.create(store);
      losing.write = async (path, content, options) =>
        store.write(path, Readable.from([(await buffer(content)).subarray(0, -1)]), options);
      await expect(write(11, undefined, losing)).rejects.toThrow();
      expect(await store.list(`prod_${cluster.uid}`)).toEqual([]);
    });

    test('is pruned of the oldest, and never of the last good one, whatever the dates of the others', async () => {
      for (const day of [10, 11, 12, 28]) await write(day);
      await prune(store, await snapshotsIn(store, cluster), idOn(12), 2);
      expect(await ids()).toEqual([11, 12, 28].map(idOn));
      await prune(store, await snapshotsIn(store, cluster), idOn(12), 1);
      expect(await ids()).toEqual([12, 28].map(idOn));
    });

    test("prunes nothing in a copy of a cluster's folder, and does not count its files", async () => {
      for (const day of [10, 11]) await write(day);
      const copy = pathOf({ ...cluster, uid: `${cluster.uid}.saved` }, idOn(10), 'v1.34.3');
      await writeSnapshot(store, copy, Readable.from([key]), { key });
      await prune(store, await snapshotsIn(store, cluster), idOn(11), 2);
      expect(await ids()).toEqual([10, 11].map(idOn));
      await prune(store, await snapshotsIn(store, cluster), idOn(11), 1);
      expect(await store.list(`prod_${cluster.uid}.saved`)).toMatchObject([{ path: copy }]);
    });

    test('lists the other snapshots if it cannot read one', async () => {
      for (const day of [10, 11]) await write(day);
      const archiving: SnapshotStore = Object.create(store);
      archiving.read = async function* (path, firstBytes) {
        if (path.includes(idOn(10))) throw new Error('The object is archived.');
        yield* store.read(path, firstBytes);
      };
      expect(await snapshotsIn(archiving, cluster)).toMatchObject([
        { id: idOn(10), unreadable: 'The object is archived.' },
        { id: idOn(11), size: 100, reason: 'upgrade' },
      ]);
    });
  });

  test('says which store has failed, and why', async () => {
    const write = async (name: string) =>
      writeSnapshot(await stores.get(name), 'a/b', Readable.from([key]), { key });
    await expect(write('wrong-key')).rejects.toThrow(
      /store wrong-key cannot write s3:\/\/tenure\/a\/b: .*signature/,
    );
    await expect((await stores.get('no-bucket')).list('')).rejects.toThrow(
      /store no-bucket cannot list .*bucket/,
    );
  });

  test('in S3 needs encryption.keys', () =>
    expect(parseConfig({ snapshotStores: { offsite: s3.settings } }, dir)).rejects.toThrow(
      /offsite.*needs encryption.keys/,
    ));
});

describeUnlessMissing(KUBERNETES_MISSING, "a real etcd's snapshot", () => {
  const [OLD, SECOND, NEW, JOINING] = ['127.19.7.1', '127.19.7.2', '127.19.7.3', '127.19.7.4'];
  const started: Etcd[] = [];
  const snapshots = new Map<string, Buffer>();
  let plain: Buffer;
  let keys: Awaited<ReturnType<typeof generateKeys>>;
  const transformed = (bytes: Buffer, revision = 1) =>
    buffer(asNewCluster(async () => Readable.from([bytes]), revision));

  /** Its members check each other's data as they start, as kubeadm has them do. */
  function etcdOf(version: string, flags = {}) {
    const check = version.startsWith('3.6')
      ? { 'feature-gates': 'InitialCorruptCheck=true' }
      : { 'experimental-initial-corrupt-check': true };
    const etcd = new Etcd(mkdtempSync(join(dir, 'etcd-')), {
      program: version === '3.4' ? undefined : join(buildEtcd(version), 'server'),
      peers: 'https',
      flags: { ...check, 'heartbeat-interval': 50, 'election-timeout': 500, ...flags },
    });
    started.push(etcd);
    return etcd;
  }
  const stopAll = () => Promise.all(started.splice(0).map((etcd) => etcd.stop()));

  async function snapshotOf(version: string) {
    if (!snapshots.has(version)) {
      const etcd = etcdOf(version);
      await etcd.join('old', OLD);
      await etcd.join('second', SECOND);
      await etcd.ctl(`put ca ${keys.serverCa.cert.trim().split('\n').slice(1, -1).join('\n')}`);
      for (const value of ['first', 'kept']) await etcd.ctl(`put data ${value}`, [OLD]);
      snapshots.set(version, await buffer(readSnapshot(OLD, etcd.access, systemClock)));
      await etcd.stop();
    }
    return snapshots.get(version)!;
  }

  /** Runs a host's own lines, with a temporary folder in place of the one in which it receives the snapshot. */
  function place(database: Buffer, folders: EtcdFolders, revision: number) {
    const received = mkdtempSync(join(dir, 'received-'));
    writeFileSync(join(received, 'snapshot.db'), database);
    const script = placeDatabase(folders, revision).join('\n').replaceAll(HANDOVER_FOLDER, received);
    execFileSync('sh', ['-euc', script]);
  }

  function setPeerAddress({ access }: Etcd, revision: number) {
    const secrets = { text: async (text: string) => text };
    const client = { clock: systemClock };
    return new MembershipByApi(client as never, secrets as never, async () => access as never).setPeerAddress(
      [NEW],
      revision,
    );
  }

  const read = async (etcd: Etcd, address: string) => {
    const { header, kvs } = JSON.parse(await etcd.ctl('get data -w json', [address]));
    return { revision: header.revision, value: atob(kvs[0].value) };
  };

  beforeAll(async () => {
    keys = await generateKeys({ host: '192.0.2.1', port: 6443, virtualIp: false }, false, systemClock);
    plain = await snapshotOf('3.4');
  });
  afterEach(stopAll);
  afterAll(stopAll);

  // Kubernetes 1.33 has etcd 3.5.21, and 1.34 has 3.6.5. A restore may take the snapshot of the minor version before.
  eachVariant(test, [
    ['3.4', '3.4'],
    ['3.5.21', '3.5.21'],
    ['3.5.21', '3.6.5'],
    ['3.6.5', '3.6.5'],
  ])(
    'of %s starts a cluster of %s that has its data and none of its members, expires every watch, grows and survives kills',
    async (from: string, to: string) => {
      const [restored, revision] = [etcdOf(to), revisionAt(Date.now())];
      place(
        await transformed(await snapshotOf(from), revision),
        { dataDir: restored.dataDirOf(NEW) },
        revision,
      );
      await restored.join('new', NEW);
      expect([await read(restored, NEW), await restored.names()]).toEqual([
        { revision, value: 'kept' },
        ['new'],
      ]);
      await expect(restored.ctl('watch data --rev=1000')).rejects.toThrow('compacted');

      await restored.restart();
      expect(await read(restored, NEW)).toEqual({ revision, value: 'kept' });
      await restored.ctl('put data newer');
      await setPeerAddress(restored, revision);
      await restored.join('joining', JOINING);
      await restored.ctl(`compact --physical ${revision + 1}`);

      await restored.restart();
      await setPeerAddress(restored, revision);
      expect(await restored.names()).toEqual(['joining', 'new']);
      expect(await restored.ctl('get ca --keys-only', [JOINING])).toContain('ca');
      expect(await read(restored, JOINING)).toEqual({ revision: revision + 1, value: 'newer' });
      expect(await restored.ctl('alarm list')).toBe('');
    },
    BUILD_MS,
  );

  eachVariant(test, ['3.4', '3.5.21', '3.6.5'])(
    "of %s keeps its new revision through etcd's own restore, which is what RKE2 and k3s run",
    async (version: string) => {
      const [restored, file] = [etcdOf(version, { 'force-new-cluster': true }), join(dir, 'bumped.db')];
      writeFileSync(file, await transformed(await snapshotOf(version), 1e12));
      const program = version === '3.4' ? kubernetesProgram('etcdctl') : join(buildEtcd(version), 'etcdutl');
      execFileSync(program, ['snapshot', 'restore', file, `--data-dir=${restored.dataDirOf(NEW)}`], {
        stdio: 'pipe',
      });
      await restored.join('new', NEW);
      expect([await read(restored, NEW), await restored.names()]).toEqual([
        { revision: 1e12, value: 'kept' },
        ['new'],
      ]);
    },
    BUILD_MS,
  );

  test('fails its machine unless etcd has found its log, which may have a folder of its own', async () => {
    const [walDir, revision] = [join(dir, 'log'), revisionAt(Date.now())];
    const [lost, found] = [etcdOf('3.4'), etcdOf('3.4', { 'wal-dir': walDir })];
    const database = await transformed(plain, revision);
    place(database, { dataDir: lost.dataDirOf(NEW), walDir: join(dir, 'unseen') }, revision);
    await lost.join('new', NEW);
    await expect(setPeerAddress(lost, revision)).rejects.toMatchObject({ reason: 'JoinFailed' });
    await lost.stop();

    place(database, { dataDir: found.dataDirOf(NEW), walDir }, revision);
    await found.join('new', NEW);
    await setPeerAddress(found, revision);
    expect(await found.members()).toMatchObject([{ peer: `https://${NEW}:2380` }]);
  });

  test('is restored also if its list of buckets has several pages', async () => {
    const [etcd, restored, long] = [etcdOf('3.4'), etcdOf('3.4'), 'x'.repeat(850)];
    await etcd.join('old', OLD);
    const peers = Array.from({ length: 22 }, (_, index) => `http://${SECOND}:${2380 + index}`);
    // Each of these fills a bucket up to the size at which it would get a page of its own.
    for (const change of [
      `put data ${long}`,
      `role add ${'r'.repeat(450)}`,
      `user add ${'u'.repeat(400)}:password`,
      `member add --learner learner --peer-urls=${peers}`,
    ]) {
      await eventually(() => etcd.ctl(change));
    }
    const snapshot = await buffer(readSnapshot(OLD, etcd.access, systemClock));
    let opened = 0;
    const database = await buffer(asNewCluster(async () => (opened++, Readable.from([snapshot])), 1e12));
    expect(opened).toBeGreaterThan(1);
    place(database, { dataDir: restored.dataDirOf(NEW) }, 1e12);
    await restored.join('new', NEW);
    expect([await read(restored, NEW), await restored.names()]).toEqual([
      { revision: 1e12, value: long },
      ['new'],
    ]);
  });

  test('is given up after a minute in which its member has sent nothing', async () => {
    const [etcd, clock] = [etcdOf('3.4'), new TestClock()];
    await etcd.join('old', OLD);
    etcd.signal('old', 'SIGSTOP');
    const failure = expect(buffer(readSnapshot(OLD, etcd.access, clock))).rejects.toThrow('no answer within');
    await clock.advance(60_000);
    await failure;
  });

  test.each([
    ['is cut off', () => plain.subarray(0, -100), 'cut off'],
    [
      'has one wrong byte',
      () => Buffer.from(plain).fill('?', plain.length - 40, plain.length - 39),
      'checksum',
    ],
    ['is something else', () => randomBytes(50_000), 'not a snapshot of etcd'],
  ])('is refused if it %s', (_, bytes, words) => expect(transformed(bytes())).rejects.toThrow(words));

  test.each(['.db', '.db.age'])(
    'that an earlier release has written as %s is listed, and restores only its own cluster',
    async (ending) => {
      const [stores, cluster] = [await storesFor({}), { name: 'earlier', uid: ending }];
      const [store, path] = [await stores.get(), `earlier_${ending}/${idOn(10)}_v1.33.4${ending}`];
      if (ending === '.db') {
        await store.write(path, Readable.from([plain]), {
          verify: async (written) => void (await buffer(written)),
        });
      } else await writeSnapshot(store, path, Readable.from([plain]), { key });
      const [listed] = (await snapshotsIn(store, cluster)).filter((each) => each.path === path);
      expect(listed).toMatchObject({ size: plain.length, reason: undefined });

      const reader = new SnapshotReader(stores, listed!, [key]);
      const others = await generateKeys(
        { host: '192.0.2.1', port: 6443, virtualIp: false },
        false,
        systemClock,
      );
      await expect(reader.verify({ distribution: 'kubeadm' }, keys)).resolves.toBeUndefined();
      await expect(reader.verify({ distribution: 'kubeadm' }, others)).rejects.toThrow('another cluster');
    },
  );
});
