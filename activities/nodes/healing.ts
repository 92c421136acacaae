// Restarts a machine that its pool has found unhealthy. Its Node is not Ready, so it cannot be drained first.
import { isReady } from '../../kubernetes/objects';
import { bootIdOf } from '../../kubernetes/reboot-note';
import { PermanentError } from '../../model/errors';
import type { MachineRef } from '../../model/machine/ref';
import type { Services } from '../services';
import { whyEtcdObjects } from './maintenance';

export interface HealingActivities {
  /** Starts the instance if it is switched off. Returns false if it runs, and so needs a reboot. */
  powerOnInstance(ref: MachineRef): Promise<boolean>;
  /** Returns false, and does nothing, if the Node has become Ready. It does nothing either if that has booted since `bootId`. */
  rebootUnhealthyInstance(ref: MachineRef, bootId: string): Promise<boolean>;
}

const cannot = (ref: MachineRef, why: string): PermanentError =>
  new PermanentError(
    'InstanceFailed',
    `Its instance ${ref.instance!.id} cannot be restarted, because ${why}.`,
  );

export function healingActivities({ providers, clusters, etcds }: Services): HealingActivities {
  return {
    async powerOnInstance(ref) {
      const provider = providers.get(ref.provider);
      const found = await provider.lookUp(ref);
      if (typeof found === 'string') throw cannot(ref, 'its provider does not show it');
      if (found.state === 'running') return false;
      // An earlier attempt may have started it.
      if (found.state === 'starting') return true;
      if (found.state !== 'stopped' || !found.poweredOff) throw cannot(ref, `it is ${found.detail}`);
      if (!provider.driver.powerOn) throw cannot(ref, `the provider ${ref.provider} cannot switch one on`);
      await provider.driver.powerOn(found);
      return true;
    },

    async rebootUnhealthyInstance(ref, bootId) {
      const provider = providers.get(ref.provider);
      const found = await provider.lookUp(ref);
      if (typeof found === 'object' && found.state === 'starting') return true;
      if (typeof found === 'string' || found.state !== 'running') throw cannot(ref, 'it is not running');
      if (!provider.driver.reboot) throw cannot(ref, `the provider ${ref.provider} cannot reboot one`);
      // This call may have been retried for long, while another member has failed or the Node has recovered.
      const objection = await whyEtcdObjects(etcds, ref);
      if (objection) throw new Error(objection);
      const node = await clusters.of(ref).nodeOf(ref);
      if (node && isReady(node)) return false;
      if ([bootId, ''].includes(bootIdOf(node))) await provider.driver.reboot(found);
      return true;
    },
  };
}
