// A client of the cluster. It reads an object five times a second, and prints each new longest gap between two answers.
import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';

const { clusters, users } = parse(readFileSync(process.argv[2], 'utf8'));
const [{ cluster }, { user }] = [clusters[0], users[0]];
const tls = {
  ca: atob(cluster['certificate-authority-data']),
  cert: atob(user['client-certificate-data']),
  key: atob(user['client-key-data']),
};

const read = () =>
  new Promise((resolve) => {
    const options = { ...tls, signal: AbortSignal.timeout(2_000) };
    get(`${cluster.server}/api/v1/namespaces/default`, options, (response) =>
      resolve(response.resume().statusCode === 200),
    ).on('error', () => resolve(false));
  });

for (let [answeredAt, longest] = [Date.now(), -1]; ; await sleep(200)) {
  const answered = await read();
  if (Date.now() - answeredAt > longest) console.log((longest = Date.now() - answeredAt));
  if (answered) answeredAt = Date.now();
}
