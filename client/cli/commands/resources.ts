import { type Command, InvalidArgumentError } from 'commander';
import { kindWords } from '../../../model/kinds';
import { PHASES } from '../../../model/machine/phases';
import { anyOf } from '../../../model/text';
import type { AdoptOptions } from '../adopt';
import type { ApplyCommandOptions, PruneOptions } from '../apply';
import { calling, choice, connect, files, prune, pruneSelector, recursive, timeout, uid } from './options';

/** The commands that create, show and delete resources. */
export function resourceCommands(program: Command): void {
  program
    .command('apply')
    .description('create or change what the manifests describe; all are checked before any is sent')
    .addOption(files().makeOptionMandatory())
    .addOption(recursive())
    .option(
      '--wait',
      'wait until the machines are Running, the pools are ready, and the clusters run their versions',
    )
    .addOption(timeout())
    .option('--dry-run', 'check only, and say what would happen')
    .addOption(prune())
    .addOption(pruneSelector())
    .option(
      '--max-destroy <count>',
      'apply nothing if more machines than this would be destroyed',
      (given) => {
        if (!/^\d+$/.test(given)) throw new InvalidArgumentError('It must be a whole number.');
        return Number(given);
      },
    )
    .option('--as-new', 'create new resources from exported manifests, whatever UIDs and versions they name')
    .option('-y, --yes', 'destroy and prune without being asked')
    .action(async (options: ApplyCommandOptions & { filename: string[]; recursive?: boolean }) => {
      const manifests = await (await import('../manifests')).readManifests(options.filename, options);
      await (await import('../apply')).applyManifests(await connect(program), manifests, options);
    });

  program
    .command('diff')
    .description(
      'say what an apply would change; exits with 0 if nothing, with 1 if something, and with 2 on an error',
    )
    .addOption(files().makeOptionMandatory())
    .addOption(recursive())
    .addOption(prune())
    .addOption(pruneSelector())
    .action(async (options: PruneOptions & { filename: string[]; recursive?: boolean }) => {
      process.exitCode = 2;
      const manifests = await (await import('../manifests')).readManifests(options.filename, options);
      process.exitCode = Number(
        await (await import('../apply')).diff(await connect(program), manifests, options),
      );
    });

  program
    .command('edit')
    .description('change a resource in your editor; it is refused if the resource has changed meanwhile')
    .argument('<resource...>', `${anyOf(kindWords())}, and its name`)
    .option('--wait', 'wait until the change has been carried out')
    .addOption(timeout())
    .option('-y, --yes', 'destroy without being asked')
    .action(calling(async () => (await import('../edit')).edit));

  program
    .command('label')
    .description("set or remove resources' labels")
    .argument('<resource...>', `${anyOf(kindWords())}, names, and then KEY=VALUE or KEY-`)
    .option('--overwrite', 'also replace the values that labels have')
    .action(calling(async () => (await import('../edit')).label));

  program
    .command('adopt')
    .description("take over a cluster's Nodes and their instances, without disturbing them")
    .requiredOption('--cluster <name>', 'the Cluster')
    .requiredOption('--provider <name>', 'the provider that has the instances')
    .option('--pool <name>', 'the pool that the machines join, whose replicas grow with them')
    .option('-l, --selector <labels>', 'only the Nodes with these labels')
    .option('--dry-run', 'only show what it would take')
    .option('-y, --yes', 'adopt without being asked')
    .addOption(timeout())
    .action(async (options: AdoptOptions) =>
      (await import('../adopt')).adopt(await connect(program), options),
    );

  program
    .command('get')
    .description(
      `list or show ${kindWords().join('s, ')}s, providers, hosts, orphans, snapshots, events or the installation; or issue a kubeconfig`,
    )
    .argument('<resource...>', 'a kind, and optionally names')
    .option('-l, --selector <labels>', 'such as team=platform,tier!=db')
    .addOption(choice('--phase <phase>', 'only machines in a phase', PHASES))
    .option('--provider <name>', "only a provider's machines")
    .option('--pool <name>', "only a pool's machines")
    .option('--cluster <name>', "only a cluster's machines or snapshots")
    .addOption(uid())
    .option('-w, --watch', 'go on, and print each change')
    .option('--for <kind/name>', "only one object's events, such as pool/workers")
    .option('--by <name>', 'only the events of a token or a workflow, such as pool/workers')
    .option('--action <action>', 'only events with an action, such as delete or heal')
    .addOption(
      choice('--outcome <outcome>', 'only events with an outcome', ['accepted', 'refused', 'failed']),
    )
    .option('--since <time>', 'only events from a time on, such as 2h or 2026-01-31T09:00:00Z')
    .option('--until <time>', 'only events up to a time')
    .option('--limit <number>', 'how many of the latest events to show (default: 1000)')
    .option('--continue <position>', 'show the events before an earlier page')
    .option('--ttl <duration>', 'how long a kubeconfig is valid (default: 1h)')
    .action(calling(async () => (await import('../get')).get));

  program
    .command('describe')
    .description("show a machine's status, its steps with their times, and the link to its history")
    .argument('<resource...>', `${anyOf(kindWords())}, and its name`)
    .addOption(uid())
    .action(calling(async () => (await import('../describe')).describe));

  program
    .command('logs')
    .description("print the end of a machine's console, or on bare metal the output of its join")
    .argument('<resource...>', 'machine NAME')
    .addOption(uid())
    .option('-f, --follow', 'go on, and print each new line until the instance is gone')
    .action(calling(async () => (await import('../machines')).logs));

  program
    .command('delete')
    .description(
      'delete machines in any phase, pools and clusters with their machines, orphans, or address pools',
    )
    .argument('[resource...]', `${anyOf(kindWords('orphan'))}, and names`)
    .option('-y, --yes', 'delete without being asked')
    .addOption(files())
    .addOption(recursive())
    .addOption(uid())
    .option('--force', 'skip drain and hooks')
    .option(
      '--abandon',
      'destroy what can be reached, record the rest as leftovers, and free the name; it does not keep the instance',
    )
    .option('--keep', "destroy nothing: the instances and Nodes run on without Tenure's marks")
    .option('--shrink', "also lower the replicas of the machine's pool by one")
    .option('--wait', 'follow the teardown to its end')
    .addOption(timeout())
    .action(calling(async () => (await import('../delete')).remove));

  program
    .command('wait')
    .description('wait for a phase; fails at once when it can no longer be reached')
    .argument('<resource...>', 'machine NAME')
    .addOption(choice('--for <phase>', 'the phase', PHASES).makeOptionMandatory())
    .addOption(uid())
    .addOption(timeout())
    .action(calling(async () => (await import('../machines')).wait));
}
