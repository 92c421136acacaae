// What the commands have in common.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { DURATION_PATTERN, milliseconds } from '../../../model/duration';
import { TenureError } from '../../../model/problem';
import type { Tenure } from '../../tenure';
import { readContext } from '../contexts/store';
import { invocation } from '../invocation';
import { nameInstallation } from '../report';

export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function choice(flags: string, description: string, words: readonly string[]): Option {
  return new Option(flags, description).choices(words).argParser((given) => {
    const word = words.find((each) => each.toLowerCase() === given.toLowerCase());
    if (!word) throw new InvalidArgumentError(`It must be one of ${words.join(', ')}.`);
    return word;
  });
}

export const timeout = (): Option =>
  new Option('--timeout <duration>', 'how long to wait (default: for ever)').argParser((given) => {
    if (!DURATION_PATTERN.test(given)) {
      throw new InvalidArgumentError('It must be a duration such as 500ms, 30s or 1h30m.');
    }
    return milliseconds(given);
  });
export const files = (): Option =>
  new Option('-f, --filename <path>', 'a YAML or JSON file, a folder, or - for standard input').argParser(
    collect,
  );
export const prune = (): Option =>
  new Option('--prune', 'also delete what the selector matches and the files lack');
export const pruneSelector = (): Option =>
  new Option('-l, --selector <labels>', 'what --prune may delete, such as team=platform');
export const recursive = (): Option =>
  new Option('-R, --recursive', 'with a folder, take its subfolders too');
export const uid = (): Option => new Option('--uid <uid>', "this machine, rather than the name's newest");

interface CommonOptions {
  config?: string;
  context?: string;
  output?: string;
}

/** These options belong to the program, so that every command has them. */
export function commonOptions(program: Command): void {
  program
    .option('--config <file>', 'the configuration (default: tenure.yaml, if there is one)')
    .option('--context <name>', 'the installation, by its name in tenure context list')
    .addOption(choice('-o, --output <format>', 'the format', ['json', 'yaml', 'wide', 'name']))
    .hook('preAction', (_, command) => {
      const { config, context, output } = program.opts<CommonOptions>();
      // `get` has more formats than the others, and prints each itself.
      if (command.name() === 'get') command.setOptionValue('output', output);
      else if (output === 'json' || output === 'yaml') invocation().format = output;
      else if (output) throw new TenureError(400, `Only tenure get has -o ${output}. Use json or yaml.`);

      if (context !== undefined && config !== undefined) {
        throw new TenureError(400, 'Give either --context or --config, not both.');
      }
      const name = context ?? (config === undefined ? contextInEnvironment(command) : undefined);
      // A sign-in creates its context.
      if (name !== undefined) {
        invocation().context = command.name() === 'login' ? { name } : readContext(name);
      }
    });
}

function contextInEnvironment(command: Command): string | undefined {
  const name = process.env.TENURE_CONTEXT?.trim();
  if (!name || command.parent?.name() === 'context') return undefined;
  if (!process.env.TENURE_URL?.trim()) return name;
  throw new TenureError(400, 'TENURE_CONTEXT and TENURE_URL are both set. Unset one, or give --context.');
}

/** For a command that works on this computer's files. It must not take them for those of a service that is elsewhere. */
export function configOf(command: Command): { config?: string } {
  const { context } = invocation();
  if (context?.url) {
    throw new TenureError(
      400,
      `This command works with a configuration on this computer, and the context ${context.name} is the service at ${context.url}. Run it there, or give --config.`,
    );
  }
  return { config: context?.config ?? command.optsWithGlobals<CommonOptions>().config };
}

/** The client of the installation that is meant. It names that installation before its first change. */
export async function connect(command: Command): Promise<Tenure> {
  const [{ Tenure }, { chooseService }] = [
    await import('../../tenure'),
    await import('../contexts/connection'),
  ];
  const service = await chooseService(command.optsWithGlobals<CommonOptions>().config);
  return new Tenure({ ...service, beforeChange: nameInstallation });
}

/** The action of a command that takes words and calls the service. `extra` is passed on after the options. */
export function calling<Options, Extra extends unknown[]>(
  load: () => Promise<(tenure: Tenure, words: string[], options: Options, ...extra: Extra) => Promise<void>>,
  ...extra: Extra
): (words: string[], options: Options, command: Command) => Promise<void> {
  return async (words, options, command) => (await load())(await connect(command), words, options, ...extra);
}
