// Each command imports its own code, so that a quick command does not wait for the server's modules to load.
import { Command, CommanderError } from 'commander';
import { messageOf, TenureError } from '../../model/problem';
import { accessCommands } from './commands/access';
import { installationCommands, serviceCommands } from './commands/installation';
import { operationCommands } from './commands/operations';
import { commonOptions } from './commands/options';
import { resourceCommands } from './commands/resources';
import { invocation, invoke } from './invocation';
import { printError, remark } from './output';
import { printReport } from './report';

export function createProgram(version: string): Command {
  const program = new Command('tenure')
    .description('Creates, watches and deletes machines, as durable sagas on Temporal.')
    .version(version)
    .configureHelp({ showGlobalOptions: true })
    .exitOverride();

  commonOptions(program);
  serviceCommands(program);
  resourceCommands(program);
  operationCommands(program);
  installationCommands(program);
  accessCommands(program);
  return program;
}

/** Runs the command that this process's arguments name, and sets its exit code. */
export function runCommand(version: string): Promise<void> {
  return invoke(async () => {
    const program = createProgram(version);
    try {
      await program.parseAsync();
      await printReport();
    } catch (error) {
      if (error instanceof CommanderError) {
        process.exitCode = error.exitCode === 0 ? 0 : 2;
        return error.exitCode === 0 ? undefined : reportMisuse(program, error);
      }
      printError(messageOf(error));
      if (error instanceof TenureError && error.status === 401 && invocation().hasSession) {
        remark(`To sign in, run: tenure login --context ${invocation().installation!.context}`);
      }
      process.exitCode ??= error instanceof TenureError && [400, 413].includes(error.status) ? 2 : 1;
      await printReport(error);
    }
  });
}

/** Commander has printed its refusal, before the hook that takes up `--output` has run. */
async function reportMisuse(program: Command, { code, message }: CommanderError): Promise<void> {
  const { output } = program.opts<{ output?: string }>();
  if ((output !== 'json' && output !== 'yaml') || program.args[0] === 'get') return;
  invocation().format = output;
  const cause = code === 'commander.help' ? 'Name a command.' : message.replace(/^error: /, '');
  await printReport(new TenureError(400, cause));
}
