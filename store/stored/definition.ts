import type { Client, WorkflowStartOptions } from '@temporalio/client';
import memoizeOne from 'memoize-one';
import { z } from 'zod';
import type { Clock } from '../../io/clock';
import { TenureError } from '../../model/problem';
import type { Memo } from '../../workflows/messages/memo';
import type { Run } from '../executions';

type Start = Pick<WorkflowStartOptions, 'args' | 'typedSearchAttributes' | 'staticSummary' | 'startDelay'> & {
  memo?: Memo;
};

/** All that is known about a workflow whose memo Tenure reads. `Key` is what tells one of its kind from another. */
export interface Definition<State, Key extends unknown[] = never> {
  type: string;
  id(...key: Key): string;
  /** The ID that earlier releases have given it, under which it may still be open. */
  formerId?(...key: Key): string;
  schema: z.ZodType<State>;
  /** Each brings a memo of an earlier format one step towards today's, and leaves any other as it is. */
  migrations?: ((memo: Memo) => Memo)[];
  stateIn(memo: Memo): unknown;
  /** How to start it with this state. With this, a run that was terminated is started again when it is read. */
  start?(state: State): Start;
  /** The state to start again with, if that is not the terminated run's. Returning nothing lets it stay ended. */
  recover?(
    state: State,
    run: { client: Client; clock: Clock; wasReset: boolean },
  ): Promise<State | undefined>;
  /** Returns the memo with what only the run's history has yet. Lists do without that. */
  catchUp?(client: Client, run: Run): Promise<Memo | undefined>;
  /** Set if its memo does not pass through the payload codec. */
  isPlain?: boolean;
}

/** What the rules for requests add to a type. They change between releases, and what one has stored must open in the next. */
const RULES = /^(pattern|format|propertyNames|default|(min|max|exclusiveM)\w+)$/;

/** Returns a schema that checks only which fields there are, and their types. It allows fields that it does not know. */
export function withoutRules(schema: z.ZodType): z.ZodType {
  const json = z.toJSONSchema(schema, {
    override: ({ jsonSchema, path }) => {
      for (const key of Object.keys(jsonSchema).filter((each) => RULES.test(each))) delete jsonSchema[key];
      if (jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
      // The details within a status are there to be shown, so one that is missing must not make a record unreadable.
      if (path.slice(0, -1).includes('status')) delete jsonSchema.required;
    },
  });
  return z.fromJSONSchema(json);
}

export interface Stored<State, Key extends unknown[] = never> extends Definition<State, Key> {
  /** Returns the state that a run has stored. It throws if that is not as it should be, because to guess could destroy. */
  read(run: { workflowId: string; memo?: Memo }): State;
  /** The same check, for a state that is not in a memo. */
  check(state: unknown, workflowId: string): State;
}

export function define<State, Key extends unknown[]>(definition: Definition<State, Key>): Stored<State, Key> {
  const { schema, migrations = [] } = definition;
  // Every read is checked, and a compiled schema does that without making a copy.
  const shape = memoizeOne(() => z.compile(withoutRules(schema)));

  // The value itself is returned, and not the parser's copy, because hashes of it are stored.
  function check(state: unknown, workflowId: string): State {
    const isValid = (state === undefined && z.validate(schema, state)) || z.validate(shape(), state);
    const issue = isValid ? undefined : shape().safeParse(state).error?.issues[0];
    if (!issue) return state as State;
    throw unreadable(workflowId, `${['memo', ...issue.path].join('.')}: ${issue.message}`);
  }

  // The migrations and `stateIn` get a memo that has not been checked yet.
  function stateOf(memo: Memo, workflowId: string): unknown {
    try {
      return definition.stateIn(migrations.reduce((older, migrate) => migrate(older), memo));
    } catch {
      throw unreadable(workflowId, 'memo: unknown format');
    }
  }

  return {
    ...definition,
    check,
    read: ({ workflowId, memo = {} }) => check(stateOf(memo, workflowId), workflowId),
  };
}

const unreadable = (workflowId: string, cause: string): TenureError =>
  new TenureError(
    503,
    `Tenure cannot read what the workflow ${workflowId} has stored (${cause}). If a later release has written it, run that release.`,
  );
