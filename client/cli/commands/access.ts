import { Argument, type Command, InvalidArgumentError, Option } from 'commander';
import type { Shell } from '../completion';
import type * as Contexts from '../contexts/commands';
import type { LoginOptions } from '../contexts/login';
import type { Context } from '../contexts/store';
import { connect } from './options';

/** The commands that say which installation is meant, and who asks. */
export function accessCommands(program: Command): void {
  program
    .command('login')
    .description("sign in through the installation's identity provider, and make it the current context")
    .argument('[url]', "the service's address (default: that of the context)")
    .option('--browser', 'with a browser on this computer, which is the default on a desktop')
    .addOption(new Option('--device', 'with a code that you confirm on any device').conflicts('browser'))
    .option('--port <port>', 'the loopback port that the browser comes back to', port, 7410)
    .option('--ca-file <file>', "the CA of the service's certificate")
    .action(async (url: string | undefined, _, command: Command) =>
      (await import('../contexts/login')).login(url, command.optsWithGlobals<LoginOptions>()),
    );

  program
    .command('logout')
    .description('end your session')
    .action(async () => (await import('../contexts/login')).logout(program.opts()));

  program
    .command('whoami')
    .description('say who you are, what you may do, and how much of your quota is in use')
    .action(async () => (await import('../whoami')).whoami(await connect(program)));

  contextCommands(program);

  program
    .command('completion')
    .description('print the script that completes commands, options and the names of resources')
    .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish']))
    .action(async (shell: Shell) => (await import('../completion')).printScript(shell));

  program
    .command('__complete', { hidden: true })
    .argument('[words...]')
    .action(async (words: string[]) => (await import('../completion')).complete(program, words));
}

function port(given: string): number {
  if (/^\d+$/.test(given) && Number(given) <= 65_535) return Number(given);
  throw new InvalidArgumentError('It must be a port, or 0 for any.');
}

function contextCommands(program: Command): void {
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
