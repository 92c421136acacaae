import type { Command } from 'commander';
import { maintenanceActions, rolloutActions } from '../../../model/kinds/operations';
import type * as Pools from '../pools';
import { calling, configOf, connect, timeout, uid } from './options';

/** The commands that ask something of a resource that exists. */
export function operationCommands(program: Command): void {
  program
    .command('release')
    .description("release a machine's hook, a reserved or kept host, or an address that a machine has left")
    .argument('<resource...>', 'machine NAME, host NAME..., or addresspool NAME')
    .option('--hook <name>', 'the hook')
    .option('--address <address>', 'the address')
    .addOption(uid())
    .action(calling(async () => (await import('../release')).release));

  for (const [action, { help, drains }] of maintenanceActions()) {
    const command = program
      .command(action)
      .description(help)
      .argument('<resource...>', 'machine NAME')
      .addOption(uid())
      .option('--wait', 'follow it to its end')
      .addOption(timeout())
      .action(calling(async () => (await import('../machines')).maintain, action));
    if (drains) command.option('--force', 'also evict the pods that no controller would make again');
  }

  poolCommands(program);

  const snapshot = program
    .command('snapshot')
    .description('take an etcd snapshot of a cluster that Tenure has founded, or get one in the clear')
    .argument('<resource...>', 'cluster NAME')
    .addOption(timeout())
    .action(calling(async () => (await import('../clusters')).snapshot));

  snapshot
    .command('download')
    .description('save the plain etcd snapshot, also of a cluster that has been deleted')
    .argument('<cluster>', "the cluster's name")
    .argument('<id>', 'as tenure get snapshots shows it')
    .argument('<file>', 'where to save it')
    .action(async (cluster: string, id: string, file: string) =>
      (await import('../snapshots')).downloadSnapshot(await connect(program), cluster, id, file),
    );

  snapshot
    .command('unseal')
    .description(
      "save the plain etcd snapshot from its sealed file, with the configuration's keys and no service",
    )
    .argument('<sealed>', 'a file from snapshotsDir')
    .argument('<file>', 'where to save it')
    .action(async (sealed: string, file: string) =>
      (await import('../snapshots')).unsealSnapshot(sealed, file, configOf(program)),
    );
}

function poolCommands(program: Command): void {
  const pools = (): Promise<typeof Pools> => import('../pools');
  const onPool = (parent: Command, name: string, help: string): Command =>
    parent.command(name).description(help).argument('<resource...>', 'pool NAME');
  const followed = (command: Command): Command =>
    command
      .option('--uid <uid>', 'refuse unless the pool has this UID')
      .option('--wait', 'follow the pool until all its machines are ready and updated')
      .addOption(timeout());

  const scale = onPool(program, 'scale', "set a pool's replicas");
  followed(scale.requiredOption('--replicas <count>', 'how many machines')).action(
    calling(async () => (await pools()).scale),
  );

  const rollout = program.command('rollout').description("follow or steer a pool's rollout");
  const status = {
    help: 'follow the pool until all its machines are ready and updated; fails if it cannot get there',
  };
  for (const [action, { help }] of [['status', status] as const, ...rolloutActions()]) {
    const command = followed(onPool(rollout, action, help));
    if (action === 'resume') {
      command.option('--now', 'let the present rollout ignore the maintenance windows');
    }
    command.action(calling(async () => (await pools()).rollout, action));
  }
  onPool(rollout, 'history', "list the pool's latest revisions").action(
    calling(async () => (await pools()).history),
  );
  const undo = onPool(rollout, 'undo', 'roll back to the previous revision');
  followed(undo.option('--to-revision <number>', 'to this revision instead')).action(
    calling(async () => (await pools()).undo),
  );
}
