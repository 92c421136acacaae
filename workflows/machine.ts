import { condition, makeContinueAsNewFunc, setHandler, workflowInfo } from '@temporalio/workflow';
import { addressed, hooksOf, type MachineRecord, nameConflict, successorWaitsFor } from '../model/record';
import { withCancelAs } from './cancellation';
import { Lifecycle } from './lifecycle';
import {
  cancel,
  createRequest,
  type DeleteRequest,
  deleteRequest,
  nameAttributes,
  type NameState,
  observed,
  rejection,
  relabel,
  releaseRequest,
} from './messages';
import { Publisher } from './publisher';
import { since } from './version';

/** `machine/<name>`: holds a name for one machine at a time, and ends when the name is free. */
export async function machine(state: NameState): Promise<void> {
  let changed = false;
  let cancelled = false;
  const onChange = (): void => void (changed = true);
  const lives = state.machines.map((record) => new Lifecycle(record, onChange));
  const arrivals = [...lives];

  const records = (): MachineRecord[] =>
    lives.map(({ record }) => record).filter(({ status }) => status.phase !== 'Deleted');
  const lifeOf = (uid: string | undefined): Lifecycle | undefined => {
    const wanted = addressed(records(), uid);
    return lives.find(({ record }) => record === wanted);
  };
  // The Cancel button works once in a run, so it calls for a new run as a long history does.
  const runIsSpent = (): boolean => cancelled || workflowInfo().continueAsNewSuggested;
  const isAtRest = (): boolean =>
    records().every(({ sagas, status }) => sagas.length === 0 && status.phase !== 'Deleting');
  // A successor must not wait behind a button that no longer works. The next run takes the holder's teardown over.
  const needsButton = (): boolean =>
    cancelled && records().some(({ status }) => status.phase === 'Pending') && since(2);
  const canRenew = (): boolean => runIsSpent() && (isAtRest() || needsButton());

  setHandler(
    createRequest,
    (record) => {
      const life = new Lifecycle(record, onChange);
      lives.push(life);
      arrivals.push(life);
      record.status.waitingFor = successorWaitsFor(records()[0]!, record);
      onChange();
      return record;
    },
    {
      validator({ metadata }: MachineRecord) {
        const repeated = lifeOf(metadata.uid);
        if (repeated) throw rejection('Unchanged', 'It exists already.', repeated.record);
        const conflict = nameConflict(records());
        if (conflict) throw rejection('Conflict', conflict);
        // A run cannot be renewed while a saga is its child, and must keep room to finish.
        if (workflowInfo().continueAsNewSuggested && !canRenew()) {
          throw rejection(
            'Conflict',
            `Too many machines have queued for ${metadata.name}. Wait until its holder is deleted.`,
          );
        }
      },
    },
  );
  setHandler(
    deleteRequest,
    (request) => {
      const life = lifeOf(request.uid)!;
      life.requestDelete(request);
      return life.record;
    },
    {
      validator(request: DeleteRequest) {
        const life = lifeOf(request.uid);
        if (!life) throw rejection('NotFound', 'No such machine has this name.');
        if (!life.isNews(request)) throw rejection('Unchanged', 'It is being deleted already.', life.record);
      },
    },
  );
  setHandler(
    releaseRequest,
    ({ uid, hook }) => {
      const life = lifeOf(uid)!;
      life.releaseHook(hook);
      return life.record;
    },
    {
      validator({ uid, hook }: { uid?: string; hook: string }) {
        const record = lifeOf(uid)?.record;
        if (!record || !hooksOf(record.spec)?.includes(hook)) throw rejection('NotFound', 'No such hook.');
        if (!record.status.hooks?.includes(hook)) {
          throw rejection('Unchanged', 'It is released already.', record);
        }
      },
    },
  );
  setHandler(cancel, (request) => lifeOf(request?.uid)?.requestDelete(request ?? {}), {
    description: 'Deletes the machine.',
  });
  setHandler(relabel, (uid, labels) => lifeOf(uid)?.relabel(labels));
  setHandler(observed, (observation) => lifeOf(observation.uid)?.observe(observation));

  const onCancel = (): void => {
    cancelled = true;
    lifeOf(undefined)?.requestDelete({});
  };
  await withCancelAs(onCancel, async () => {
    const publisher = new Publisher(records());
    for (;;) {
      for (const life of arrivals.splice(0)) {
        void life.run(() => records()[0] === life.record && !runIsSpent());
      }
      await condition(() => changed || (publisher.idle && (lives.length === 0 || canRenew())));
      if (changed) {
        changed = false;
        publisher.publish(lives.map(({ record }) => record));
        lives.splice(0, lives.length, ...lives.filter(({ record }) => record.status.phase !== 'Deleted'));
      }
      if (!publisher.idle) continue;
      if (lives.length === 0) return;
      if (canRenew()) await renew({ machines: records() });
    }
  });
}

function renew(state: NameState): Promise<never> {
  // Left to itself, the next run would get the memo that this one started with.
  const typedSearchAttributes = nameAttributes(state.machines[0]!, state.machines);
  return makeContinueAsNewFunc<typeof machine>({ memo: state, typedSearchAttributes })(state);
}
