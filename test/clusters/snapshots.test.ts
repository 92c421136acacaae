// The files of snapshots: in a folder and on a real S3 server, and as the database that a real etcd starts from.
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { systemClock } from '../../io/clock';
import { pathOf, prune, snapshotsIn } from '../../io/snapshots/catalog';
import { openSnapshot, writeSnapshot } from '../../io/snapshots/sealed';
import type { SnapshotStore } from '../../io/snapshots/store';
import { SnapshotStores } from '../../io/snapshots/stores';
import { generateKeys } from '../../kubernetes/managed/keys';
import { asNewCluster } from '../../kubernetes/restore/database';
import { firstMemberAt, memberFiles } from '../../kubernetes/restore/first-member';
import { SnapshotReader } from '../../kubernetes/restore/snapshot';
import { revisionAt } from '../../model/cluster/restore/rules';
import { parseConfig } from '../../workers/config';
import { Etcd } from '../support/etcd';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { S3_MISSING, S3Server } from '../support/s3';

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
  let [etcd, restored]: Etcd[] = [];
  let plain: Buffer;
  let keys: Awaited<ReturnType<typeof generateKeys>>;
  const transformed = (bytes: Buffer, revision = 1) =>
    buffer(asNewCluster(async () => Readable.from([bytes]), revision));

  beforeAll(async () => {
    keys = await generateKeys({ host: '192.0.2.1', port: 6443, virtualIp: false }, false, systemClock);
    etcd = new Etcd(mkdtempSync(join(dir, 'old-')));
    await etcd.join('old', OLD);
    await etcd.join('second', SECOND);
    await etcd.ctl(
      `put ca ${keys.serverCa.cert
        .split('\n')
        .slice(1, -1)
        .filter((line) => !line.includes(' '))
        .join('\n')}`,
    );
    for (const value of ['first', 'kept']) await etcd.ctl(`put data ${value}`);
    await etcd.ctl(`snapshot save ${dir}/plain.db`, [OLD]);
    await etcd.stop();
    plain = readFileSync(`${dir}/plain.db`);
  });
  afterAll(() => Promise.all([etcd?.stop(), restored?.stop()]));

  test('starts a cluster that has its data and none of its members, at a revision that expires every watch, and that can grow', async () => {
    const [folder, revision] = [mkdtempSync(join(dir, 'new-')), revisionAt(Date.now())];
    const database = (await transformed(plain, revision)).subarray(0, -32);
    for (const [path, bytes] of Object.entries({
      ...memberFiles(firstMemberAt(revision)),
      'snap/db': database,
    })) {
      const file = join(folder, `etcd-${NEW}/member`, path);
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      writeFileSync(file, bytes);
    }
    restored = new Etcd(folder);
    await restored.join('new', NEW);

    const read = async (address: string) => JSON.parse(await restored!.ctl('get data -w json', [address]));
    const { header, kvs } = await read(NEW);
    expect([header.revision, atob(kvs[0].value), await restored.names()]).toEqual([
      revision,
      'kept',
      ['new'],
    ]);
    await expect(restored.ctl(`watch data --rev=${kvs[0].mod_revision + 100}`)).rejects.toThrow('compacted');

    await restored.ctl('put data newer');
    await restored.ctl(`member update ${revision.toString(16)} --peer-urls=http://${NEW}:2380`);
    await restored.join('joining', JOINING);
    expect(await restored.ctl('get ca --keys-only', [JOINING])).toContain('ca');
    expect((await read(JOINING)).kvs).toMatchObject([{ value: btoa('newer'), mod_revision: revision + 1 }]);
  });

  test("is still one that etcd's own restore takes, which is what RKE2 and k3s run", async () => {
    writeFileSync(`${dir}/bumped.db`, await transformed(plain, 1e12));
    await etcd!.ctl(`snapshot restore ${dir}/bumped.db --data-dir ${dir}/by-etcd`, [OLD]);
    expect(readFileSync(`${dir}/by-etcd/member/snap/db`).includes('kept')).toBe(true);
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
