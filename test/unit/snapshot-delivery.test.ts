// The lines with which a restore's first host takes its keys and its snapshot, with the real openssl on a loopback address.
import { createHash, randomBytes } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import which from 'which';
import { systemClock } from '../../io/clock';
import { HANDOVER_FOLDER, receiveKeys } from '../../kubernetes/managed/handover';
import { deliver } from '../../kubernetes/restore/delivery';
import { receiveSnapshot, snapshotSecretFile } from '../../kubernetes/restore/script';
import { dataFolder } from '../support/folders';
import { describeUnlessMissing } from '../support/needs';
import { Program } from '../support/program';
import { eventually } from '../support/waiting';

const MISSING =
  (process.platform !== 'linux' || !which.sync('openssl', { nothrow: true })) && 'openssl on Linux';

describeUnlessMissing(MISSING, "a restore's first host", () => {
  test('gets its keys and then the snapshot, and no failed handshake makes it listen again', async () => {
    const [folder, address] = [dataFolder(), `127.200.${process.pid % 250}.1`];
    const here = (text: string) =>
      text.replaceAll(HANDOVER_FOLDER, folder).replaceAll('-accept ', `-accept ${address}:`);
    const data = randomBytes(300_000);
    const database = Buffer.concat([data, createHash('sha256').update(data).digest()]);
    const snapshot = { secret: randomBytes(32), read: () => Readable.from([database]) };
    const { path, content } = snapshotSecretFile(snapshot.secret);
    const keys = { secret: randomBytes(32), payload: here(`printf %s ${content} >${path}\n`) };

    const host = new Program('sh', ['-ec', here([...receiveKeys(keys), ...receiveSnapshot()].join('\n'))]);
    await eventually(async () =>
      expect(await deliver([address], { keys, snapshot }, systemClock)).toBe(true),
    );

    expect(await host.ended).toMatchObject({
      status: 0,
      stderr: expect.not.stringContaining('SSL routines'),
    });
    expect(readFileSync(join(folder, 'snapshot.db')).equals(database)).toBe(true);
    rmSync(folder, { recursive: true });
  });
});
