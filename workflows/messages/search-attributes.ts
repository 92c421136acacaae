import { defineSearchAttributeKey, type SearchAttributePair } from '@temporalio/common';
import { changeKey, keysOf } from '../../model/machine/filter';
import { HAD_FAILED } from '../../model/notifications/failures';
import type { MachineRecord } from '../../model/stored/machine';

export const SEARCH_ATTRIBUTES = {
  name: defineSearchAttributeKey('TenureName', 'KEYWORD'),
  phase: defineSearchAttributeKey('TenurePhase', 'KEYWORD'),
  provider: defineSearchAttributeKey('TenureProvider', 'KEYWORD'),
  keys: defineSearchAttributeKey('TenureKeys', 'KEYWORD_LIST'),
};

export function sagaAttributes({ metadata, spec }: MachineRecord, hadFailed = false): SearchAttributePair[] {
  return [
    { key: SEARCH_ATTRIBUTES.name, value: metadata.name },
    { key: SEARCH_ATTRIBUTES.provider, value: spec.provider },
    ...(hadFailed ? [{ key: SEARCH_ATTRIBUTES.keys, value: [HAD_FAILED] }] : []),
  ];
}

/**
 * The search attributes of `machine/<name>`. Its keywords cover both the machine that has the name and the one that
 * waits for it.
 */
export function nameAttributes(holder: MachineRecord, machines: MachineRecord[]): SearchAttributePair[] {
  return [
    ...sagaAttributes(holder),
    { key: SEARCH_ATTRIBUTES.phase, value: holder.status.phase },
    { key: SEARCH_ATTRIBUTES.keys, value: [...new Set(machines.flatMap(keysOf)), changeKey(Date.now())] },
  ];
}
