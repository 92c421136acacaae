// Brings up the control plane on a machine. All but the handover of keys is only for managed clusters.
import { Unreachable } from '../../kubernetes/api';
import { nodePath } from '../../kubernetes/cluster-client';
import { distributionOf } from '../../kubernetes/distributions';
import { isNodeOf } from '../../kubernetes/identity';
import { handoverOf, needsHandover } from '../../kubernetes/join/prepare';
import { type Handover, HANDOVER_PORT, offerKeys } from '../../kubernetes/managed/handover';
import type { Node } from '../../kubernetes/objects';
import { componentsNotReady, podsOn } from '../../kubernetes/pods';
import type { MachineRef } from '../../model/machine/ref';
import {
  done,
  inProgress,
  type PollOptions,
  type PollResult,
  type WaitReason,
} from '../../model/machine/wait';
import { addressesOf } from '../../providers/runtime/states';
import type { Dependencies } from '../dependencies';
import { BootWatch } from '../instances/boot-watch';
import { pollUntil } from '../runtime/poll';

export interface ControlPlaneActivities {
  /** Returns the host's addresses. It waits for one only if the keys are to be sent there. */
  waitForHandoverAddress(ref: MachineRef, poll: PollOptions): Promise<PollResult<string[]>>;
  handOverKeys(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
  waitForApiServer(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
  waitForControlPlanePods(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
}

const POLL_MS = 500;
/** A host that has not got all of its keys listens again within this time. */
const LISTENS_AGAIN_MS = 2_000;

const lacksAddress = ({ instance }: MachineRef): WaitReason =>
  inProgress(
    `Waiting for instance ${instance!.id} to get an address, to which Tenure can send the cluster's keys.`,
  );

export function controlPlaneActivities(dependencies: Dependencies): ControlPlaneActivities {
  const { clock } = dependencies.store;
  const { clusters, providers } = dependencies;

  /**
   * A host that has a Node has had its keys, even if the reply that said so was lost. If an earlier release made its
   * instance, it may have had them in its user data, and never listens.
   */
  async function hasNode(ref: MachineRef): Promise<boolean> {
    const api = await clusters.of(ref).api();
    // A founder's endpoint may not answer at all before the host has its keys.
    const limitMs = ref.founds ? 1_000 : 10_000;
    const node = await api
      .call<Node>('GET', nodePath(ref.name), { signal: api.clock.timeout(limitMs) })
      .catch(() => undefined);
    return isNodeOf(node, ref);
  }

  /** Returns whether the host has taken its keys. It sends no receipt, and shows that it is content by no longer listening. */
  async function deliver(ref: MachineRef, addresses: string[], handover: Handover): Promise<boolean> {
    const send = (): Promise<boolean> => offerKeys(addresses, handover, clock);
    if (!(await send())) return false;
    do {
      for (const until = clock.now() + LISTENS_AGAIN_MS; clock.now() < until;) {
        await clock.sleep(POLL_MS);
        if (await hasNode(ref)) return true;
      }
    } while (await send());
    return true;
  }

  return {
    waitForHandoverAddress(ref, poll) {
      const boot = new BootWatch(dependencies, ref);
      return pollUntil(
        poll,
        async () => {
          const instance = await boot.next();
          const addresses = instance ? addressesOf(instance, ref) : [];
          const isKnown = addresses.length > 0 || !needsHandover(ref, providers.get(ref.provider).type);
          return isKnown || (await hasNode(ref)) ? done(addresses) : lacksAddress(ref);
        },
        clock,
      );
    },

    async handOverKeys(ref, poll) {
      if (!needsHandover(ref, providers.get(ref.provider).type)) return done(null);
      const boot = new BootWatch(dependencies, ref);
      const label = `instance ${ref.instance!.id}`;
      let handover: Handover | undefined;
      return pollUntil(
        poll,
        async () => {
          const instance = await boot.next();
          if (await hasNode(ref)) return done(null);
          const addresses = instance ? addressesOf(instance, ref) : [];
          if (addresses.length === 0) return lacksAddress(ref);
          handover ??= await handoverOf(ref, dependencies);
          if (await deliver(ref, addresses, handover)) return done(null);
          return inProgress(
            `Waiting for ${label} to take the cluster's keys. It does that after its user data has run, and Tenure must be able to reach port ${HANDOVER_PORT} of ${addresses.join(' or ')}.`,
          );
        },
        clock,
      );
    },

    waitForApiServer(ref, poll) {
      const boot = new BootWatch(dependencies, ref);
      const { spec } = ref.cluster!;
      return pollUntil(
        poll,
        async () => {
          await clock.sleep(POLL_MS);
          await boot.check();
          const api = await clusters.of(ref).api();
          try {
            await clusters.of(ref).apiFor(ref);
            const isInitialized = (await distributionOf(spec).isInitialized?.(api, spec)) ?? true;
            return isInitialized
              ? done(null)
              : inProgress('The API server answers. Waiting for the host to finish setting the cluster up.');
          } catch (error) {
            if (!(error instanceof Unreachable)) throw error;
            const advice = spec.endpoint!.virtualIp
              ? 'kube-vip runs on the host'
              : 'your load balancer leads to the host';
            return inProgress(
              `Waiting for the API server to answer at ${api.kubeconfig.server}. If this lasts, check that ${advice}.`,
            );
          }
        },
        clock,
      );
    },

    waitForControlPlanePods(ref, poll) {
      const boot = new BootWatch(dependencies, ref);
      const { controlPlanePods } = distributionOf(ref.cluster!.spec);
      let polls = 0;
      return pollUntil(
        poll,
        async () => {
          await clock.sleep(polls++ && POLL_MS);
          await boot.check();
          const missing = componentsNotReady(
            controlPlanePods,
            await podsOn(await clusters.of(ref).api(), ref.name),
          );
          return missing.length === 0
            ? done(null)
            : inProgress(`Waiting for ${missing.join(', ')} to be ready on the Node ${ref.name}.`);
        },
        clock,
      );
    },
  };
}
