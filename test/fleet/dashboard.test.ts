import type { Page } from 'playwright-core';
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { TOKEN } from '../support/installation';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { TestPool } from '../support/pools';
import { until } from '../support/waiting';
import { asNode, servedWithKubernetes } from '../support/with-kubernetes';

describeUnlessMissing(
  CHROMIUM_MISSING || KUBERNETES_MISSING,
  "the dashboard's pages for pools and clusters",
  () => {
    const world = servedWithKubernetes();
    const newPage = withBrowser();
    let page: Page;
    const press = async (...names: string[]) => {
      for (const name of names) await page.getByRole('button', { name, exact: true }).click();
    };
    const follow = (name: string) => page.getByRole('link', { name, exact: true }).first().click();
    const shows = (text: string | RegExp) => page.getByText(text).first().waitFor();

    test('adopt a Node, edit and roll its pool, maintain it, let it go, and show who did that', async () => {
      const { site, cluster } = world;
      const vm = await world.foreignNode('heirloom');
      const pool = new TestPool(world, 'apps');
      await pool.put({ replicas: 0, minReady: '1h', template: asNode() });
      page = await newPage();
      page.setDefaultTimeout(30_000);
      await page.goto(`${site.url}/healthz`);
      await page.evaluate((token) => localStorage.setItem('tenure-token', token), TOKEN);
      await page.goto(site.url);

      await follow('apps');
      await shows('minReady: 1h');
      await press('Adopt…', 'Find Nodes', 'Adopt 1 Node');
      await shows('1 of 1 machine ready');

      await press('Edit…');
      const editor = page.getByLabel('Manifest', { exact: true });
      await editor.fill(
        (await editor.inputValue()).replace(
          'cluster: prod',
          'cluster: prod\n    node: { labels: { team: blue } }',
        ),
      );
      await press('Apply');
      await shows('1 machine will be changed in place');
      await press('Apply these changes');
      await until(async () => (await cluster.node('heirloom')).metadata.labels.team);

      await press('Restart…', 'Restart');
      await shows('to stay healthy for 1h');
      await press('Roll back to revision 1', 'Roll back');
      await page.getByRole('region', { name: 'Events' }).getByText('Back to revision 1.').waitFor();
      await pool.settle();

      await follow('heirloom');
      await press('Drain…', 'Drain');
      await shows('Drained, as admin has asked');
      await press('Uncordon…', 'Uncordon', 'Reboot…', 'Reboot');
      await until(
        async () => vm.reboots === 1 && !(await site.tenure.machines.get('heirloom')).status.maintenance,
      );
      await press('Delete…');
      for (const option of ['Keep.', 'Shrink.']) await page.getByLabel(option).check();
      await shows('Nothing is drained or destroyed');
      await press('Delete');
      await pool.shows({ desired: 0, machines: 0 });
      expect([vm.state, vm.single('TENURE_UID')]).toEqual(['RUNNING', undefined]);

      await follow('Events');
      await page.getByRole('row', { name: /machine heirloom keep admin With shrink/ }).waitFor();
      await follow('cluster prod');
      await shows('distribution: kubeadm');
    });
  },
);
