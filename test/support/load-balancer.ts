import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';

/** Gives connections to the ports in turn. One that is refused is closed, and its client tries again. */
export async function balance(port: number, backends: number[]) {
  const open = new Set<Socket>();
  let turn = 0;
  const server = createServer((client) => {
    const backend = connect(backends[turn++ % backends.length]!, '127.0.0.1');
    for (const [from, to] of [
      [client, backend],
      [backend, client],
    ] as const) {
      open.add(from);
      from
        .on('error', () => to.destroy())
        .on('close', () => open.delete(from))
        .pipe(to);
    }
  }).listen(port, '127.0.0.1');
  await once(server, 'listening');
  return () => {
    server.close();
    for (const socket of open) socket.destroy();
  };
}
