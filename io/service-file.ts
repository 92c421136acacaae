// A running service writes its address, and a token that ends with its process, to a file. The CLI on the same computer
// reads that file, and so needs no settings.
import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';

export interface ServiceAddress {
  url: string;
  token: string;
  /** The service's own certificate in PEM form, if it uses TLS. */
  certificate?: string;
}

/** The file is in the data folder. The service that started last also has one in the user's state folder. */
function pathOf(dataDir: string | undefined): string {
  const stateDir = join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'tenure');
  return join(dataDir ?? stateDir, 'service.json');
}

/** Writes both files, and returns a function that removes them. */
export function writeServiceFile(dataDir: string, service: ServiceAddress): () => void {
  const folders = [dataDir, undefined];
  for (const file of folders.map(pathOf)) {
    try {
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      writeFileSync(`${file}.${process.pid}`, JSON.stringify(service), { mode: 0o600 });
      renameSync(`${file}.${process.pid}`, file);
    } catch {
      // A service in a container may have nowhere to write. Its clients use TENURE_URL.
    }
  }
  return () => {
    for (const folder of folders) {
      if (readServiceFile(folder)?.token === service.token) rmSync(pathOf(folder));
    }
  };
}

export function readServiceFile(dataDir: string | undefined): ServiceAddress | undefined {
  try {
    return JSON.parse(readFileSync(pathOf(dataDir), 'utf8')) as ServiceAddress;
  } catch {
    return undefined;
  }
}
