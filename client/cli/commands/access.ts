import type { Command } from 'commander';
import type * as Contexts from '../contexts/commands';
import type { Context } from '../contexts/store';

/** The commands that say which installation is meant, and who asks. */
export function accessCommands(program: Command): void {
  const contexts = (): Promise<typeof Contexts> => import('../contexts/commands');
  const context = program.command('context').description('keep the installations that you work with');
  context
    .command('list')
    .description('list the contexts')
    .action(async () => (await contexts()).list());
  context
    .command('use')
    .description('send the commands that follow to this installation')
    .argument('<context>', 'its name')
    .action(async (name: string) => (await contexts()).use(name));
  context
    .command('unset')
    .description('send them to the service on this computer again')
    .action(async () => (await contexts()).unset());
  context
    .command('set')
    .description('create or change a context, with --url or --config')
    .argument('<context>', 'its name')
    .option('--url <url>', "the service's address")
    .option('--token <token>', 'a token to store, or - to read it from standard input')
    .option('--token-file <file>', 'a file with the token, which is read for each request')
    .option('--ca-file <file>', "the CA of the service's certificate")
    .action(async (name: string, options: Context) =>
      (await contexts()).set(name, { ...options, config: program.opts<Context>().config }),
    );
  context
    .command('delete')
    .description('forget a context and its token')
    .argument('<context>', 'its name')
    .action(async (name: string) => (await contexts()).remove(name));
}
