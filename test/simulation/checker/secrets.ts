import { ADMIN_TOKEN } from '../service';
import { filesInMemory, MEMORY } from '../substitutes/files';
import type { Job, Run } from '../temporal/runs';
import type { Ledger } from './ledger';

/** A kubeconfig also has parts that are no secret, such as its server's address. */
const CREDENTIAL = /(?:token|client-key-data)"?:\s*"?([^\s",]+)/g;

/** A shorter one could turn up by chance. */
const SHORTEST = 12;

function secretsIn(content: string) {
  const credentials = [...content.matchAll(CREDENTIAL)].map(([, credential]) => credential!);
  const longestLine = content.split('\n').reduce((one, other) => (other.length > one.length ? other : one));
  return credentials.length > 0 ? credentials : [longestLine.trim()];
}

/** All else in a history is worked out from these: what an activity returns or throws, and what is sent from outside. */
function textsIn(
  { resolveActivity, doUpdate, signalWorkflow, initializeWorkflow }: Job,
  { start }: Run,
): string[] {
  const { completed, failed } = resolveActivity?.result ?? {};
  if (failed) return [JSON.stringify(failed)];
  const input = doUpdate?.input ?? signalWorkflow?.input ?? (!start.parent && initializeWorkflow?.arguments);
  return (input || [completed?.result]).map((payload?: { json?: string }) => payload?.json ?? '');
}

/** No secret and no join token reaches a history, a log line, a reply or a notification. */
export function checkSecrets({ world }: Ledger) {
  const { tenure } = world;
  /** Each secret, with what it is. One that has been replaced stays a secret. */
  const secrets = new Map([[ADMIN_TOKEN, "the admin's token"]]);
  const read = new Set<string>();

  function readFiles() {
    for (const [path, content] of filesInMemory) {
      if (read.has(content) || !path.startsWith(`${MEMORY}/secrets/`)) continue;
      read.add(content);
      for (const secret of secretsIn(content)) if (secret.length >= SHORTEST) secrets.set(secret, path);
    }
  }

  function search(text: string, place: string) {
    if (text.length < SHORTEST) return;
    for (const [secret, what] of secrets) {
      if (text.includes(secret)) world.violate('secrets stay inside', `${place} has ${what}.`);
    }
  }

  world.on('clusterAdded', ({ api }) =>
    api.objects.on('secrets', ({ type, object: { data, metadata } }) => {
      const secret = data?.['token-secret'];
      if (!secret) return;
      // A token that has been revoked is no secret, so a search does not get slower with each machine.
      if (type === 'DELETED') secrets.delete(atob(secret));
      else secrets.set(atob(secret), `the join token ${metadata.name}`);
    }),
  );
  tenure.on('asked', readFiles);
  tenure.on('logged', (line) => search(line, 'A log line'));
  world.on('notified', (event) => search(JSON.stringify(event), 'A notification'));
  tenure.on('answered', ({ method, path }, { body }) => {
    // A sign-in code is traded for the token of whoever has asked for it.
    if (typeof body === 'string' && path !== '/sign-in') search(body, `The answer to ${method} ${path}`);
  });
  tenure.temporal.on('task', (run) => {
    for (const { jobs } of run.tasks.at(-1)!.activations) {
      for (const job of jobs) {
        for (const text of textsIn(job, run)) search(text, `The history of ${run.start.workflowId}`);
      }
    }
  });
}
