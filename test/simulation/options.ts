import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';

export interface Options {
  seed: string;
  lifecycles: number;
  /** The run begins with this episode of its seed. */
  firstEpisode?: number;
  only?: number[];
  fault?: string;
  story?: string[];
  shrinks: boolean;
  keepGoing?: boolean;
  smallPools?: boolean;
  situations?: boolean;
  year?: number;
  untilReached?: boolean;
  listUnreached?: boolean;
  stacks?: boolean;
  profile?: string;
  jobs?: number;
  /** This process is one of the jobs, and takes every so many episodes. */
  isJob?: boolean;
}

function matching(pattern: RegExp, form: string) {
  return (text: string) => {
    if (!pattern.test(text)) throw new InvalidArgumentError(`It must be ${form}.`);
    return text;
  };
}

export function parseOptions(args: string[], faults: string[]): Options {
  const numbers = matching(/^\d+(,\d+)*$/, 'numbers with commas between them');
  const { shrink, ...options } = new Command('npm run simulate --')
    .option(
      '--seed <N>',
      'a number, or N.I for one episode',
      matching(/^\d+(\.\d+)?$/, 'N or N.I'),
      String(randomInt(1e9)),
    )
    .option(
      '--lifecycles <M>',
      'how many machines are to live and end',
      (text) => Number(matching(/^\d+$/, 'a number')(text)),
      1_000,
    )
    .addOption(
      new Option('--jobs <N>', 'spread the episodes over this many processes')
        .argParser((text) => Number(matching(/^[1-9]\d*$/, 'a number above 0')(text)))
        .conflicts('profile'),
    )
    .option('--only <turns>', 'take only these turns of the episode', (text) =>
      numbers(text).split(',').map(Number),
    )
    .option('--story <names...>', 'print all that happens to these machines, or to all')
    .addOption(
      new Option('--fault <name>', 'put a known fault into Tenure, or try all in turn').choices([
        ...faults,
        'all',
      ]),
    )
    .option('--no-shrink', 'do not look for a shorter list of actions')
    .option('--keep-going', 'name each failing episode, and go on')
    .option('--small-pools', 'draw no large pools, which makes more actions in the same time')
    .option('--year <nodes>', 'play one year of a cluster with a weekly window and a maximum age', (text) =>
      Number(matching(/^[1-9]\d*$/, 'a number above 0')(text)),
    )
    .option('--situations', 'open each episode with all the situations that chance seldom brings about')
    .option('--until-reached', 'stop when every route, step and wait is reached')
    .option('--list-unreached', 'name the routes, steps and waits that no episode has reached, or only a few')
    .option('--stacks', 'give errors their stack traces, which takes time')
    .option('--profile <file>', 'write a CPU profile')
    .parse(args, { from: 'user' })
    .opts();
  return { ...options, shrinks: shrink } as Options;
}
