// What a list says of a run. Tenure's polls list the same runs again and again, so each memo is parsed only once.
import { isPacked } from '../../../workflows/messages/large-memos';
import { kernel } from '../kernel';
import { timestamp } from './frontend';
import { decode, encode, mapValues, type Payload } from './payloads';
import type { Row } from './visibility';

/** A scenario gets a copy at each read, as from a real server, because a test may change what it has read. */
export const listedMemos = { areShared: false };

const COMPARED_ONE_IN = 64;

/** All who read it get the same value, which none of them may change. */
class SharedPayload implements Payload {
  private parsed: unknown;

  constructor(readonly json: Payload['json']) {}

  get value() {
    if (this.parsed === undefined) {
      const value = decode(this);
      // The reader of a large field fills its holes.
      return isPacked(value) ? value : (this.parsed = value);
    }
    if (kernel.events % COMPARED_ONE_IN === 0 && JSON.stringify(this.parsed) !== this.json) {
      // Tenure would take an error of this call for an outage, and wait it out.
      kernel.after(0, () => {
        throw new Error(`A reader has changed a listed memo, and must copy it first: ${this.json}`);
      });
    }
    return this.parsed;
  }
}

export const clientConverter = {
  toPayload: encode,
  fromPayload: (payload: Payload) => (payload instanceof SharedPayload ? payload.value : decode(payload)),
};

function executionOf({ runId, memo, fields }: Row) {
  const shared = ({ json }: Payload): Payload => new SharedPayload(json);
  return {
    execution: { workflowId: fields.WorkflowId, runId },
    type: { name: fields.WorkflowType },
    memo: { fields: listedMemos.areShared ? mapValues(memo, shared) : memo },
    searchAttributes: {
      indexedFields: {
        TenureKeys: fields.TenureKeys && encode(fields.TenureKeys),
        TenureName: fields.TenureName && encode(fields.TenureName),
      },
    },
    closeTime: fields.ExecutionStatus === 'Running' ? undefined : timestamp(fields.CloseTime),
  };
}

export type Listed = ReturnType<typeof executionOf>;

export const listed = (row: Row) => (row.listed ??= executionOf(row));
