// npm run chaos -- [--seed S] [--lifecycles N] [--kills N] [--names N] [--every SECONDS] [--break GUARANTEE]
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import installPrograms from '../support/programs';

const { values } = parseArgs({
  options: {
    seed: { type: 'string', default: String(Date.now()) },
    lifecycles: { type: 'string', default: '300' },
    kills: { type: 'string', default: '12' },
    names: { type: 'string', default: '8' },
    every: { type: 'string', default: '8' },
    break: { type: 'string' },
  },
});

async function main() {
  await installPrograms();
  // Loaded only now, because they look for those programs as they load.
  const [{ runCampaign }, { SABOTAGE, sabotaged }] = await Promise.all([
    import('./campaign'),
    import('./sabotage'),
  ]);
  const broken = Number(values.break);
  const dir = mkdtempSync(join(tmpdir(), 'tenure-test-'));
  const evidence = join(tmpdir(), `tenure-chaos-${process.pid}`);
  console.log(
    `Seed ${values.seed}${broken ? `, with guarantee ${broken} broken: ${SABOTAGE[broken]![0]}` : ''}`,
  );

  const { counts, violations, internalErrors, story } = await runCampaign({
    seed: values.seed,
    lifecycles: Number(values.lifecycles),
    kills: Number(values.kills),
    names: Number(values.names),
    strikeEveryMs: Number(values.every) * 1_000,
    calmMs: broken ? 60_000 : 300_000,
    program: broken ? sabotaged(broken, dir) : undefined,
    evidence: broken ? undefined : evidence,
    progress: ({ lifecycles, kills }) => console.log(`${lifecycles} lifecycles, ${kills} kills`),
  }).finally(() => rmSync(dir, { recursive: true }));

  for (const line of [...story, ...internalErrors]) console.log(line);
  for (const [what, amount] of Object.entries(counts)) console.log(`${String(amount).padStart(8)}  ${what}`);
  for (const { guarantee, name, what } of violations) {
    console.log(`Guarantee ${guarantee} is violated, for ${name}: ${what}`);
  }
  if (existsSync(evidence)) console.log(`Its histories are in ${evidence}`);
  console.log(
    `Seed ${values.seed}: ${violations.length} violations, ${internalErrors.length} answers of 500`,
  );
  if (broken) return violations.some(({ guarantee }) => guarantee === broken);
  return violations.length === 0 && internalErrors.length === 0;
}

void main().then((asExpected) => process.exit(asExpected ? 0 : 1));
