import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/installation';
import { describeUnlessMissing } from '../support/needs';
import { HOSTS_MISSING, TestHost } from '../support/test-host';
import { until } from '../support/waiting';

/** Holds up the runner's last command, which puts the script's status in place. */
const SLOW_MV = `#!/bin/sh
if [ "$1" = status.new ]; then
  touch /tmp/moving
  until [ -e /tmp/go ]; do sleep 0.05; done
fi
exec /usr/bin/mv "$@"
`;

describeUnlessMissing(
  HOSTS_MISSING,
  'a script on a host whose sh gives its process to its last command',
  () => {
    let host: TestHost;
    const act = (actions: string) =>
      host.run(`. /tmp/host.sh; PATH=/tmp/bin:$PATH uid=machine script=true; ${actions}`);

    beforeAll(async () => {
      host = await TestHost.start('');
      host.set('/tmp/host.sh', readFileSync(join(ROOT, 'providers/ssh/host.sh')));
      host.set('/tmp/bin/mv', SLOW_MV);
      await host.run('chmod +x /tmp/bin/mv; ln -s /usr/bin/bash /tmp/bin/sh');
    });
    afterAll(() => host.stop());

    test('is running until its status is there, and is never taken to be cut short', async () => {
      await act('prepare; start');
      await until(() => host.get('/tmp/moving') !== undefined);
      expect(await act('progress')).toBe('tenure: running\n');

      host.set('/tmp/go', '');
      await until(async () => (await act('progress')) !== 'tenure: running\n');
      expect(await act('progress')).toBe('tenure: done\n');
    });
  },
);
