import type { Client, Connection } from '@temporalio/client';
import { messageOf } from '../model/problem';
import { SEARCH_ATTRIBUTES } from '../workflows/messages';

/** Each type's name in Temporal's CLI, and its `IndexedValueType`. */
const TYPES = { KEYWORD: { flag: 'Keyword', code: 2 }, KEYWORD_LIST: { flag: 'KeywordList', code: 7 } };

/** The tag of this installation's instances: the namespace's ID, which no other installation has. */
export async function installationOf(client: Client): Promise<string> {
  const { namespaceInfo } = await client.workflowService.describeNamespace({
    namespace: client.options.namespace,
  });
  return namespaceInfo!.id!;
}

/** Adds the search attributes that the namespace lacks, or says how an administrator can. */
export async function registerSearchAttributes(client: Client): Promise<void> {
  const { namespace } = client.options;
  const missing = await missingSearchAttributes(client);
  if (missing.length === 0) return;
  try {
    await (client.connection as Connection).operatorService.addSearchAttributes({
      namespace,
      searchAttributes: Object.fromEntries(missing.map(({ name, type }) => [name, TYPES[type].code])),
    });
  } catch (error) {
    // Another process may have been first.
    if ((await missingSearchAttributes(client)).length === 0) return;
    const flags = missing.map(({ name, type }) => `--name ${name} --type ${TYPES[type].flag}`).join(' ');
    throw new Error(
      `Tenure could not add its search attributes to the namespace ${namespace} (${messageOf(error)}). ` +
        `Have an administrator add them: temporal operator search-attribute create --namespace ${namespace} ${flags}`,
      { cause: error },
    );
  }
}

/** Tries each in a query, which needs no more rights than Tenure's daily work does. */
export async function missingSearchAttributes(
  client: Client,
): Promise<(typeof SEARCH_ATTRIBUTES)[keyof typeof SEARCH_ATTRIBUTES][]> {
  const attributes = Object.values(SEARCH_ATTRIBUTES);
  const tries = await Promise.allSettled(
    attributes.map(({ name }) => client.workflow.count(`${name} = 'none'`)),
  );
  return attributes.filter((_, index) => tries[index]!.status === 'rejected');
}
