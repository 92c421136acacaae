import type { TeardownStep } from './runtime/step';
import { releaseAddress } from './steps/address';
import { releaseInstance, releaseNode } from './steps/adoption';
import { resignAsFounder } from './steps/control-plane';
import { revokeJoinToken } from './steps/node';

/** These take the place of a rollback or a teardown for a machine that is kept. None of them destroys anything. */
export const RELEASE_STEPS: TeardownStep[] = [
  resignAsFounder,
  revokeJoinToken,
  releaseNode,
  releaseInstance,
  releaseAddress,
];
