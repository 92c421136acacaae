import { CancellationScope, condition } from '@temporalio/workflow';
import { milliseconds } from '../../model/duration';
import type { MachineRecord } from '../../model/record';
import { blockedBy } from '../../model/wait';
import type { StepContext, TeardownStep } from '../runtime/step';
import { hasVersion } from '../runtime/version';

/** A machine is drained only if it may be running workloads. */
function drains({ footprint, status, deletion }: MachineRecord): boolean {
  const alive = status.instanceState !== 'gone' && status.instanceState !== 'remnant';
  return Boolean(
    footprint.cluster && footprint.served && alive && !deletion?.force && !deletion?.withCluster,
  );
}

/**
 * Checks for a Node that the create did not see. A Node can turn Ready after its create has timed out, was kept, or was
 * terminated.
 */
export const lookForNode: TeardownStep = {
  name: 'lookForNode',
  summary: 'See whether the machine has a Node that may be serving',
  skippedByForce: true,
  applies: ({ footprint, deletion }) =>
    Boolean(
      footprint.cluster &&
      footprint.instance &&
      !footprint.served &&
      !deletion?.force &&
      !deletion?.withCluster,
    ) && hasVersion(2),
  async run(saga) {
    saga.machine.footprint.served = await saga.call((activities) => activities.lookForNode(saga.ref));
  },
};

function hooksStep(name: string, moment: 'preDrain' | 'preTerminate', words: string): TeardownStep {
  const unreleased = ({ spec, status }: MachineRecord): string[] =>
    spec.hooks?.[moment]?.filter((hook) => status.hooks?.includes(hook)) ?? [];
  return {
    name,
    summary: `Wait for the ${words} hooks to be released`,
    applies: ({ spec, footprint, deletion }) =>
      Boolean(
        spec.hooks?.[moment]?.length &&
        footprint.served &&
        !deletion?.force &&
        !(moment === 'preDrain' && deletion?.withCluster),
      ),
    async run(saga) {
      const { machine } = saga;
      for (let hooks = unreleased(machine); hooks.length > 0; hooks = unreleased(machine)) {
        const release = `tenure release machine ${machine.metadata.name} --uid ${machine.metadata.uid} --hook ${hooks[0]}`;
        saga.report(
          blockedBy(`Waiting for the ${words} hook ${hooks.join(', ')}. Release it with: ${release}`),
        );
        await condition(() => unreleased(machine).length < hooks.length);
      }
    },
  };
}

export const waitForPreDrainHooks = hooksStep('waitForPreDrainHooks', 'preDrain', 'pre-drain');
export const waitForPreTerminateHooks = hooksStep(
  'waitForPreTerminateHooks',
  'preTerminate',
  'pre-terminate',
);

export const cordonNode: TeardownStep = {
  name: 'cordonNode',
  summary: 'Keep new pods off the Node',
  applies: drains,
  skippedByForce: true,
  run: (saga) => saga.call((activities) => activities.cordonNode(saga.ref)),
};

export const drainNode: TeardownStep = {
  name: 'drainNode',
  summary: "Evict the Node's pods, within their disruption budgets",
  applies: drains,
  skippedByForce: true,
  async run(saga) {
    const inTime = await withOptionalTimeout(saga, saga.machine.spec.timeouts.drain, async () => {
      const pods = await saga.call((activities) => activities.listPodsToEvict(saga.ref));
      if (pods.length > 0) {
        await saga.wait((activities, poll) => activities.evictPods(saga.ref, pods, poll));
      }
    });
    saga.machine.footprint.drainTimedOut = !inTime || undefined;
  },
};

export const waitForVolumes: TeardownStep = {
  name: 'waitForVolumes',
  summary: "Wait for the evicted pods' volumes to detach",
  applies: drains,
  skippedByForce: true,
  async run(saga) {
    await withOptionalTimeout(saga, saga.machine.spec.timeouts.detach, async () => {
      await saga.wait((activities, poll) => activities.waitForVolumes(saga.ref, poll));
    });
  },
};

/** Lets the teardown go on when an optional timeout runs out. Returns whether the work was done in time. */
async function withOptionalTimeout(
  saga: StepContext,
  timeout: string | undefined,
  work: () => Promise<void>,
): Promise<boolean> {
  if (!timeout) return work().then(() => true);
  const step = CancellationScope.current();
  for (let leftMs = Math.max(1, milliseconds(timeout) - saga.stepElapsedMs); leftMs > 0;) {
    const startedAt = Date.now();
    const limited = new CancellationScope({ cancellable: true, timeout: leftMs });
    try {
      await limited.run(work);
      return true;
    } catch (error) {
      if (step.consideredCancelled || !limited.consideredCancelled) throw error;
    }
    leftMs = saga.downtime.extensionOf(startedAt, startedAt + leftMs);
  }
  return false;
}
