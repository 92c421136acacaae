// `npm run simulate`. docs/simulation.md says what it does.
import { bundleWith, huntAll, KNOWN_FAULTS } from './known-faults';
import { launch } from './launch';
import { type Options, parseOptions } from './options';
import type { Progress } from './progress';

const PROGRESS_EVERY_MS = 60_000;

async function simulate(options: Options) {
  let latest: Progress | undefined;
  const print = (text: string) => process.stdout.write(text);
  setInterval(() => latest && console.error(latest.line), PROGRESS_EVERY_MS).unref();
  const code = await bundleWith(options.fault);
  const { isClean, signal } = await launch(code, options, print, (progress) => (latest = progress));
  if (signal) console.log(`stopped     by ${signal}\n${latest?.summary ?? 'episodes    0'}`);
  return isClean;
}

async function main() {
  const options = parseOptions(process.argv.slice(2), Object.keys(KNOWN_FAULTS));
  const isWell = await (options.fault === 'all' ? huntAll(options) : simulate(options));
  process.exitCode = isWell ? 0 : 1;
}

void main();
