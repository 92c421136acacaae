import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeLong } from '../support/needs';
import { HOSTS_MISSING } from '../support/test-host';
import { runCampaign } from './campaign';

describeLong(KUBERNETES_MISSING || HOSTS_MISSING, 'a short fault campaign', () => {
  test('violates no guarantee', async () => {
    const { violations, internalErrors, story, counts } = await runCampaign({
      seed: 'ci',
      lifecycles: 20,
      kills: 3,
      names: 4,
      strikeEveryMs: 10_000,
      calmMs: 300_000,
    });
    expect({ violations, internalErrors, story }).toEqual({
      violations: [],
      internalErrors: [],
      story: [],
    });
    expect(Object.keys(counts)).toEqual(
      expect.arrayContaining([
        'restores',
        'drains checked',
        'etcd members removed',
        'hosts cleaned',
        'shortages',
        'machines with static addresses',
      ]),
    );
  }, 900_000);
});
