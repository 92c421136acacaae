import { stringify } from 'yaml';
import { systemClock } from '../../io/clock';
import { ownCluster } from '../../kubernetes/own-cluster';
import { DNS_LABEL } from '../../model/manifests/fields';
import { TenureError } from '../../model/problem';
import { createLogger } from '../../workers/log';
import { Controller } from '../controller';
import { definitions } from '../controller/definitions';
import type { Tenure } from '../tenure';
import { answer } from './report';

export function printDefinitions(): Promise<void> {
  const items = definitions();
  // kubectl reads YAML 1.1, in which a bare `on` or `no` is not text.
  const documents = items.map((each) =>
    stringify(each, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 }),
  );
  return answer({ apiVersion: 'v1', kind: 'List', items }, () =>
    documents.join('---\n').trimEnd().split('\n'),
  );
}

/** Runs until Ctrl-C or SIGTERM. It can end at any point, so it waits for nothing then. */
export async function runController(tenure: Tenure, namespaces: string[] = []): Promise<void> {
  const wrong = namespaces.find((each) => !new RegExp(`^${DNS_LABEL}$`).test(each));
  if (wrong !== undefined) {
    throw new TenureError(400, `"${wrong}" is not the name of a namespace. For several, repeat --namespace.`);
  }
  const connection = await ownCluster(process.env, systemClock);
  const log = createLogger();
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
  log.info(`The controller is ready, for the cluster at ${(await connection()()).kubeconfig.server}`);
  const { signal } = new AbortController();
  await new Controller({ tenure, connection, namespaces, clock: systemClock, log, signal }).run();
}
