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

/**
 * For an activity that runs until it has news, and moves to another worker within `failoverMs` if its own dies. Only the
 * worker knows that setting, so the activity returns it.
 */
export function watching(failoverMs = 5_000): ActivityOptions {
  return {
    startToCloseTimeout: '30d',
    heartbeatTimeout: failoverMs,
    retry: { initialInterval: '500ms', maximumInterval: '2s' },
  };
}

/**
 * `watch/<provider>`: keeps one survey of the provider going, and holds its latest report.
 * It ends when the provider has left the configuration and has no machines.
 */
export async function watch(provider: string, known?: ProviderReport): Promise<void> {
  setHandler(ping, () => true);
  for (let failoverMs: number | undefined; !workflowInfo().continueAsNewSuggested;) {
    const { watchProvider } = proxyActivities<Activities>({
      ...watching(failoverMs),
      summary: "Compare the provider's instances with its machines, until there is news",
    });
    const news = await watchProvider(provider, known);
    if (!news) return;
    const { failoverMs: wanted, ...report } = news;
    failoverMs = wanted;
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
