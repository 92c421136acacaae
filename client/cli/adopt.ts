import { count } from '../../model/text';
import type { AdoptionRequest } from '../adoptions';
import type { Tenure } from '../tenure';
import { confirm } from './confirm';
import { followMachines, type FollowOptions, runAll } from './follow';
import { print, remark, Table } from './output';
import { report, summarize } from './report';

export interface AdoptOptions extends Omit<AdoptionRequest, 'labelSelector'>, FollowOptions {
  selector?: string;
  dryRun?: boolean;
  yes?: boolean;
}

export async function adopt(tenure: Tenure, options: AdoptOptions): Promise<void> {
  const request = { ...options, labelSelector: options.selector };
  const plan = await tenure.adoptions.plan(request);
  if (plan.length === 0) {
    throw new Error(
      `The cluster ${request.cluster} has no Node${options.selector ? ' that the selector matches' : ''}.`,
    );
  }
  summarize({ dryRun: Boolean(options.dryRun), nodes: plan });
  const rows = plan.map(
    ({ node, roles, instanceId = '-', matchedBy = '-', refusal = 'It can be adopted.' }) => [
      node,
      roles.join(),
      instanceId,
      matchedBy,
      refusal,
    ],
  );
  print(...new Table().format([['NODE', 'ROLES', 'INSTANCE', 'MATCHED BY', 'DETAIL'], ...rows]));
  const taken = plan.filter(({ refusal }) => !refusal);
  for (const warning of taken.flatMap(({ warnings }) => warnings)) remark(`warning: ${warning}`);
  const into = request.pool ? ` into pool/${request.pool}` : '';
  print(
    '',
    `${count(taken.length, 'Node')} of ${plan.length} can be adopted${into}${options.dryRun ? ' (dry run)' : ''}.`,
  );
  if (options.dryRun || plan.every(({ managed }) => managed)) return;
  if (taken.length === 0) throw new Error('Nothing was adopted.');

  if (!options.yes) await confirm('Nothing was adopted. To adopt without being asked, add --yes.');
  const { machines, errors } = await tenure.adoptions.adopt(request, plan);
  for (const { metadata } of machines) {
    report({ kind: 'machine', name: metadata.name, uid: metadata.uid, outcome: 'adopted' });
  }
  await runAll([
    () => followMachines(tenure, machines, 'Running', options),
    ...errors.map((error) => () => Promise.reject(new Error(error))),
  ]);
}
