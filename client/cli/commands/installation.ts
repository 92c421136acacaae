import type { Command } from 'commander';
import type { RestoreFlags } from '../restore';
import type { ServeOptions } from '../serve';
import { collect, configOf, connect, timeout } from './options';

/** The commands that run Tenure. */
export function serviceCommands(program: Command): void {
  program
    .command('serve')
    .description('run the API, a Temporal worker and, unless an address is set, an embedded Temporal server')
    .option('--apply <path>', 'apply these manifests once it is ready', collect)
    .action(async (options: ServeOptions) =>
      (await import('../serve')).serve('serve', { ...options, ...configOf(program) }),
    );

  for (const role of ['api', 'worker'] as const) {
    program
      .command(role)
      .description(`run only ${role === 'api' ? 'the API' : 'a Temporal worker'}, against a Temporal cluster`)
      .action(async () => (await import('../serve')).serve(role, configOf(program)));
  }

  program
    .command('controller')
    .description(
      "serve Tenure's kinds as custom resources, in the cluster of KUBECONFIG or the one it runs in",
    )
    .option('-n, --namespace <name>', 'serve only this namespace; it can be repeated', collect)
    .option('--print-crds', 'print the definitions of the custom resources, and exit')
    .allowExcessArguments(false)
    .action(async ({ namespace, printCrds }: { namespace?: string[]; printCrds?: boolean }) =>
      printCrds
        ? (await import('../controller')).printDefinitions()
        : (await import('../controller')).runController(await connect(program), namespace),
    );
}

/** The commands that concern the whole installation. */
export function installationCommands(program: Command): void {
  program
    .command('pause')
    .description("stop all of Tenure's own decisions, such as healing, scaling and rollouts")
    .option(
      '--restored',
      "Temporal's data was put back: also hold up earlier requests, and list the differences",
    )
    .allowExcessArguments(false)
    .action(async (options: { restored?: boolean }) =>
      (await import('../installation')).pause(await connect(program), options),
    );

  program
    .command('resume')
    .description('let Tenure decide by itself again, after a pause or a restore')
    .allowExcessArguments(false)
    .action(async () => (await import('../installation')).resume(await connect(program)));

  program
    .command('dashboard')
    .description('print an address that signs one browser in to the dashboard')
    .action(async () => (await import('../installation')).dashboard(program.opts()));

  program
    .command('init')
    .description('write a commented configuration, an example, and their JSON Schemas')
    .argument('[folder]', 'where', '.')
    .action(async (folder: string) => (await import('../init')).init(folder));

  program
    .command('doctor')
    .description("check Temporal, the keys, and each provider's endpoint and credentials")
    .action(async () => (await import('../doctor')).doctor(configOf(program)));

  for (const [command, description] of [
    ['backup', 'save the installation and its keys to a file, while it runs'],
    ['restore', 'bring a backup of Tenure back, while it is stopped, or a cluster from its snapshot'],
    ['export', 'stop Tenure on this Temporal for good, and write its records to a file'],
    ['import', 'take an exported installation into an empty Temporal namespace'],
  ] as const) {
    program
      .command(command)
      .description(description)
      .argument('<file>', 'the file')
      .option('--passphrase-file <file>', "a file with the file's passphrase (default: TENURE_PASSPHRASE)")
      .action(async (file: string, options: { passphraseFile?: string }) =>
        (await import('../moving')).move(command, file, { ...options, ...configOf(program) }),
      );
  }

  program.commands
    .find((command) => command.name() === 'restore')!
    .command('cluster')
    .description("replace a managed cluster's control plane by one that starts from a snapshot")
    .argument('<name>', "the cluster's name")
    .option('--snapshot <id>', 'as tenure get snapshots shows it (default: the newest)')
    .option('--assume-off', 'you have made sure that the old hosts which Tenure cannot reach stay off')
    .option('--assume-endpoint', "you lead the endpoint, an old machine's address, to the new ones yourself")
    .option('--dry-run', 'only say what would be lost')
    .option('--cancel', 'cancel the restore, unless it has begun to destroy the old control plane')
    .option('--uid <uid>', 'refuse unless the cluster has this UID')
    .option('-y, --yes', 'do not ask')
    .option('--wait', 'follow it to its end')
    .addOption(timeout())
    .action(async (name: string, flags: RestoreFlags) =>
      (await import('../restore')).restoreCluster(await connect(program), name, flags),
    );

  program
    .command('rotate-key')
    .description('replace the key that Tenure has generated in its data folder, while it runs')
    .allowExcessArguments(false)
    .action(async () => (await import('../moving')).rotateKey(configOf(program)));
}
