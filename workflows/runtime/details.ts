import { setCurrentDetails } from '@temporalio/workflow';

/** Shows what a workflow is doing in the Temporal UI: a bold heading and a sentence for each entry. */
export function showDetails(...entries: [heading: string, sentence?: string][]): void {
  setCurrentDetails(
    entries.map(([heading, sentence = '']) => `**${asText(heading)}**\n\n${asText(sentence)}`).join('\n\n'),
  );
}

/** The Temporal UI reads details as Markdown, and a provider's words must stay text. */
function asText(sentence: string): string {
  return sentence.replace(/\s+/g, ' ').replace(/[\\`*_[\]<>&#|~!]/g, '\\$&');
}
