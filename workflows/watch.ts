import {
  type ActivityOptions,
  log,
  makeContinueAsNewFunc,
  proxyActivities,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import type { Activities } from '../activities';
import type { ProviderReport } from '../model/provider';
import { showDetails } from './details';
import { ping } from './messages';

/** For an activity that runs until it has news, and moves to another worker within seconds if its own dies. */
export const WATCHING = {
  startToCloseTimeout: '30d',
  heartbeatTimeout: '5s',
  retry: { initialInterval: '500ms', maximumInterval: '2s' },
} satisfies ActivityOptions;

const { watchProvider } = proxyActivities<Activities>({
  ...WATCHING,
  summary: "Compare the provider's instances with its machines, until there is news",
});

/**
 * `watch/<provider>`: keeps one survey of the provider going, and holds its latest report.
 * It ends when the provider has left the configuration and has no machines.
 */
export async function watch(provider: string, known?: ProviderReport): Promise<void> {
  setHandler(ping, () => true);
  while (!workflowInfo().continueAsNewSuggested) {
    const report = await watchProvider(provider, known);
    if (!report) return;
    if (report.state !== (known?.state ?? 'Ready')) {
      log.info(`provider ${provider} is ${report.state}`, { provider, cause: report.message });
    }
    known = report;
    upsertMemo({ report });
    showDetails([report.state, report.message]);
  }
  await makeContinueAsNewFunc<typeof watch>({
    memo: { report: known },
    typedSearchAttributes: workflowInfo().typedSearchAttributes,
  })(provider, known);
}
