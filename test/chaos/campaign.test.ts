import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/installation';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { runCampaign } from './campaign';
import { SABOTAGE } from './sabotage';

describeUnlessMissing(KUBERNETES_MISSING, 'a short fault campaign', () => {
  test('violates no guarantee', async () => {
    const { violations, internalErrors, story } = await runCampaign({
      seed: 'ci',
      lifecycles: 20,
      kills: 3,
      names: 4,
      strikeEveryMs: 6_000,
      calmMs: 180_000,
    });
    expect({ violations, internalErrors, story }).toEqual({ violations: [], internalErrors: [], story: [] });
  }, 600_000);
});

test.each(Object.entries(SABOTAGE))('guarantee %s can still be broken on purpose', (_, [, file, from]) => {
  expect(readFileSync(join(ROOT, 'dist', file), 'utf8').includes(from)).toBe(true);
});
