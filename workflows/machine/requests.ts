import type { UpdateDefinition } from '@temporalio/common';
import { setHandler } from '@temporalio/workflow';
import { trackChanges } from '../../model/audit/changes';
import {
  editConflict,
  editedPaths,
  type EditRequest,
  machineDeleteConflict,
  type MachineRequest,
  maintenanceConflict,
} from '../../model/machine/changes';
import { hooksOf, withUserData } from '../../model/machine/record';
import type { MachineRecord } from '../../model/stored/machine';
import {
  cancel,
  deleteRequest,
  editRequest,
  inherit,
  maintenanceRequest,
  observed,
  relabel,
  releaseRequest,
} from '../messages/definitions';
import { rejection } from '../messages/rejections';
import { refuseIfHistoryIsFull } from '../runtime/history';
import { serveWithdrawals } from '../runtime/withdrawals';
import type { Lifecycle } from './lifecycle';

interface Handler<Request> {
  /** Set if a machine accepts only a few of these requests in its life, so that they are never refused as too many. */
  isBounded?: boolean;
  /** Returns why the request is refused, if it is. */
  conflict(record: MachineRecord, request: Request): string | undefined;
  changesAnything(lifecycle: Lifecycle, request: Request): boolean;
  apply(lifecycle: Lifecycle, request: Request): void;
}

const whole = ({ spec }: MachineRecord, request: EditRequest): EditRequest =>
  request.knowsUserData ? withUserData(request, spec.userData) : request;

/** Serves the Updates and signals for the machines of one name. A request that changes nothing leaves no history. */
export function serveRequests(lifecycleOf: (uid: string | undefined) => Lifecycle | undefined): void {
  function serve<Request extends MachineRequest>(
    update: UpdateDefinition<MachineRecord, [Request]>,
    handler: Handler<Request>,
  ): void {
    const apply = (request: Request): MachineRecord => {
      const lifecycle = lifecycleOf(request.uid)!;
      const changed = trackChanges(lifecycle.record);
      handler.apply(lifecycle, request);
      return request.knowsUserData ? withUserData(changed(), undefined) : changed();
    };
    setHandler(update, apply, {
      validator(request: Request) {
        const lifecycle = lifecycleOf(request.uid);
        if (!lifecycle) throw rejection('NotFound', 'No such machine has this name.');
        const conflict = handler.conflict(lifecycle.record, request);
        if (conflict) throw rejection('Conflict', conflict);
        if (!handler.changesAnything(lifecycle, request)) {
          throw rejection('Unchanged', 'It is so already.', lifecycle.record);
        }
        if (!handler.isBounded) refuseIfHistoryIsFull(`machine ${lifecycle.record.metadata.name}`);
      },
    });
  }

  serve(deleteRequest, {
    isBounded: true,
    conflict: machineDeleteConflict,
    changesAnything: (lifecycle, request) => lifecycle.changesAnything(request),
    apply: (lifecycle, request) => lifecycle.requestDelete(request),
  });
  serve(releaseRequest, {
    isBounded: true,
    conflict({ spec }, { hook }) {
      if (!hooksOf(spec)?.includes(hook)) throw rejection('NotFound', 'No such hook.');
      return undefined;
    },
    changesAnything: ({ record }, { hook }) => Boolean(record.status.hooks?.includes(hook)),
    apply: (lifecycle, { hook, by }) => lifecycle.releaseHook(hook, by),
  });
  serve(editRequest, {
    conflict: (record, request) => editConflict(record, whole(record, request)),
    changesAnything: ({ record }, request) => editedPaths(record, whole(record, request)).length > 0,
    apply: (lifecycle, request) => lifecycle.edit(whole(lifecycle.record, request)),
  });
  serve(maintenanceRequest, {
    conflict: (record, request) => maintenanceConflict(record, request.action, request),
    changesAnything: ({ maintainer }, request) => maintainer.changesAnything(request),
    apply: ({ maintainer }, request) => maintainer.request(request),
  });
  serveWithdrawals();

  setHandler(cancel, (request) => lifecycleOf(request?.uid)?.cancel(request ?? {}), {
    description: 'Deletes the machine, unless it is protected.',
  });
  setHandler(inherit, (uid, settings, decidedAt) => lifecycleOf(uid)?.inherit(settings, decidedAt));
  setHandler(relabel, (uid, labels) => lifecycleOf(uid)?.relabel(labels));
  setHandler(observed, (observation) => lifecycleOf(observation.uid)?.observe(observation));
}
