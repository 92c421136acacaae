import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { blockJoins, unblockJoins } from '../../kubernetes/rancher/join-block';
import { Etcd } from '../support/etcd';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';

describeUnlessMissing(KUBERNETES_MISSING, 'a block of joins in a real etcd', () => {
  const [HOST, UID, MINUTE] = ['127.19.8.1', '0b7e1c52-6f3a-4d19-8c44-2a9d5e7f1b60', 60_000];
  let dir: string;
  let etcd: Etcd;

  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), 'tenure-join-block-'));
    etcd = new Etcd(dir);
    // Tenure expects this name in a member's certificate.
    await etcd.join('localhost', HOST);
  });
  afterAll(async () => {
    await etcd.stop();
    rmSync(dir, { recursive: true });
  });

  test('keeps a learner out and the quorum whole, is renewed in time, and gives way to a host that came first', async () => {
    const access = { ca: etcd.ca.cert, cert: etcd.client.cert, key: etcd.client.key };
    const addLearner = () => etcd.ctl('member add second --learner --peer-urls=http://127.19.8.2:2380');
    const blockAt = async (now: number) => {
      await blockJoins(HOST, access, UID, now);
      return (await etcd.members()).find(({ name }) => !name)!.id;
    };

    const first = await blockAt(0);
    await expect(addLearner()).rejects.toThrow('too many learner members');
    await expect(etcd.ctl(`member promote ${first}`)).rejects.toThrow('in sync with leader');
    expect(await etcd.ctl('put key value')).toContain('OK');
    expect(await blockAt(MINUTE)).toBe(first);
    expect(await blockAt(3 * MINUTE)).not.toBe(first);

    await unblockJoins(HOST, access, 'another-machine');
    expect(await etcd.names()).toEqual(['', 'localhost']);
    await unblockJoins(HOST, access, UID);
    await addLearner();
    // etcd derives a member's ID from its address and the current second, and refuses an ID that it has removed.
    await expect(blockAt(4 * MINUTE)).rejects.toThrow('too many learner members');
  });
});
