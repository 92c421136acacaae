// Completion for shells. Their scripts only pass the words on, and the candidates come from the commands' own definitions.
import type { Command, Option } from 'commander';
import { kindWords } from '../../model/kinds';
import { Tenure } from '../tenure';
import { chooseService } from './contexts/connection';
import { contextNames, readContext } from './contexts/store';
import { invocation } from './invocation';
import { answer } from './report';
import { listingOf } from './resources';

const SCRIPTS = {
  bash: [
    '_tenure() {',
    '  local word',
    '  COMPREPLY=()',
    '  while IFS= read -r word; do COMPREPLY+=("$word"); done \\',
    '    < <(command tenure __complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)',
    '}',
    'complete -o default -F _tenure tenure',
  ],
  zsh: [
    '#compdef tenure',
    '_tenure() {',
    '  local -a found',
    '  found=(${(f)"$(command tenure __complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})',
    '  if (( $#found )); then compadd -a found; else _files; fi',
    '}',
    'if [[ $funcstack[1] == _tenure ]]; then _tenure "$@"; else compdef _tenure tenure; fi',
  ],
  fish: [
    'function __tenure_complete',
    '  set -l words (commandline -opc)',
    '  set -e words[1]',
    '  set -l last (commandline -ct)',
    '  set -l found (command tenure __complete -- $words "$last" 2>/dev/null)',
    '  if set -q found[1]',
    "    printf '%s\\n' $found",
    '  else',
    '    __fish_complete_path "$last"',
    '  end',
    'end',
    "complete -c tenure -f -a '(__tenure_complete)'",
  ],
};
export type Shell = keyof typeof SCRIPTS;

export const printScript = (shell: Shell): Promise<void> =>
  answer({ script: `${SCRIPTS[shell].join('\n')}\n` }, () => SCRIPTS[shell]);

/** Nobody waits longer than this for a Tab. */
const PATIENCE_MS = 3_000;
const LISTED = kindWords('provider', 'host', 'orphan');
/** What `get` takes besides those. */
const UNLISTED = ['events', 'installation', 'kubeconfig', 'snapshots'];

/** What the words before the cursor have said. */
interface Line {
  command: Command;
  operands: string[];
  values: Partial<Record<string, string>>;
  /** The option whose value comes next. */
  open?: Option;
}

/** The last word is the one that is being typed. */
export async function complete(program: Command, given: string[]): Promise<void> {
  // bash makes three words of `--context=prod`.
  const words = given.flatMap((word, at) =>
    word === '=' && given[at - 1]?.startsWith('--') ? (at === given.length - 1 ? '' : []) : word,
  );
  // zsh and fish leave it one word, and replace all of that.
  const [, flag, typed = ''] = /^(?:(--[\w-]+)=)?(.*)$/s.exec(words.pop() ?? '')!;
  const finding = candidatesFor(parse(program, flag ? [...words, flag] : words), typed);
  // A shell puts a candidate into the command line as it is, so one from a platform must hold nothing that it would run.
  const items = [...new Set(await finding.catch(() => []))]
    .filter((each) => each.startsWith(typed) && /^[\w./@+:-]+$/.test(each))
    .map((each) => (flag ? `${flag}=${each}` : each));
  await answer({ items }, () => items);
}

const optionsOf = (command: Command): Option[] => [
  ...command.options,
  ...(command.parent ? optionsOf(command.parent) : []),
];

function parse(program: Command, words: string[]): Line {
  const line: Line = { command: program, operands: [], values: {} };
  for (const word of words) {
    const { command, operands, values, open } = line;
    const [flag, value] = word.split(/=(.*)/);
    const option = open ?? optionsOf(command).find(({ short, long }) => [short, long].includes(flag));
    const inner = operands.length === 0 && command.commands.find((each) => each.name() === word);
    if (option) {
      values[option.name()] = open ? word : value;
      line.open = !open && option.required && value === undefined ? option : undefined;
    } else if (inner) line.command = inner;
    else if (!word.startsWith('-')) operands.push(word);
  }
  return line;
}

async function candidatesFor(line: Line, typed: string): Promise<string[]> {
  const { command, operands, open } = line;
  if (open) return open.argChoices ?? namesOf(line, open.name());
  if (typed.startsWith('-')) {
    return optionsOf(command).flatMap(({ long, hidden }) => (hidden ? [] : (long ?? [])));
  }
  const inner =
    operands.length > 0
      ? []
      : command
          .createHelp()
          .visibleCommands(command)
          .map((each) => each.name());
  const { registeredArguments: all } = command;
  const argument = all[operands.length] ?? all.find(({ variadic }) => variadic);
  if (!argument) return inner;
  if (argument.name() !== 'resource') {
    return [...inner, ...(argument.argChoices ?? (await namesOf(line, argument.name())))];
  }

  const kinds =
    command.name() === 'get'
      ? LISTED
      : LISTED.filter((each) => new RegExp(`\\b${each}\\b`).test(argument.description));
  const [first, name] = (operands[0] ?? typed).split('/');
  if (operands.length === 0 && name === undefined) {
    return [
      ...inner,
      ...(command.name() === 'get' ? [...kinds.map((each) => `${each}s`), ...UNLISTED] : kinds),
    ];
  }
  const kind = first === 'kubeconfig' ? 'cluster' : kinds.find((each) => [each, `${each}s`].includes(first!));
  const names = await namesOf(line, kind ?? '');
  return names
    .map((each) => (name === undefined ? each : `${first}/${each}`))
    .filter((each) => !operands.includes(each));
}

/** An option or an argument that is called like a kind, such as `--cluster`, takes the name of one. */
async function namesOf({ values }: Line, kind: string): Promise<string[]> {
  if (kind === 'context') return contextNames();
  if (!LISTED.some((each) => each === kind)) return [];
  if (values.context) invocation().context = readContext(values.context);
  if (values.config) invocation().context = undefined;
  const listing = listingOf(kind);
  const tenure = new Tenure({
    ...(await chooseService(values.config)),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const unreadable: string[] = [];
  const items = await listing.list(tenure, {}, { onUnreadable: ({ name }) => unreadable.push(name) });
  return [...items.map((item) => listing.name(item)), ...unreadable];
}
