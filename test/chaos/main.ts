// npm run chaos -- [--seed S] [--lifecycles N] [--kills N] [--names N] [--every SECONDS]
//                  [--only TROUBLE,…] [--program FILE] [--break GUARANTEE]
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import installPrograms from '../support/programs';

const { values } = parseArgs({
  options: {
    seed: { type: 'string', default: String(Date.now()) },
    lifecycles: { type: 'string', default: '300' },
    kills: { type: 'string', default: '12' },
    names: { type: 'string', default: '8' },
    every: { type: 'string', default: '8' },
    only: { type: 'string' },
    program: { type: 'string' },
    break: { type: 'string' },
  },
});

async function main() {
  await installPrograms();
  // Loaded only now, because they look for those programs as they load.
  const [{ runCampaign }, { SABOTAGE, sabotaged }, { TROUBLES }] = await Promise.all([
    import('./campaign'),
    import('./sabotage'),
    import('./stage'),
  ]);
  const only = values.only?.split(',').filter(Boolean);
  const troubles = TROUBLES.filter((trouble) => only?.includes(trouble) ?? true);
  if (only && only.length !== troubles.length) throw new Error(`--only takes some of ${TROUBLES.join()}.`);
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
    troubles,
    harsh: Boolean(broken),
    broken: broken || undefined,
    program: broken ? sabotaged(broken, dir) : values.program && resolve(values.program),
    evidence: broken ? undefined : evidence,
    progress: ({ lifecycles, kills }) => console.log(`${lifecycles} lifecycles, ${kills} kills`),
  }).finally(() => rmSync(dir, { recursive: true }));

  for (const line of story) console.log(line);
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
