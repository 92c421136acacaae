import type { Progress, SagaKind } from '../model/record';
import type { Store } from '../store';
import { type InstanceActivities, instanceActivities } from './instances';
import type { Platforms } from './platform';
import { supervised } from './runtime';
import type { Secrets } from './secrets';
import { type WatcherActivities, watcherActivities } from './watcher';

export interface Activities extends InstanceActivities, WatcherActivities {
  readProgress(saga: SagaKind, uid: string): Promise<Progress | undefined>;
}

export interface Dependencies {
  platforms: Platforms;
  secrets: Secrets;
  store: Store;
}

export function createActivities({ platforms, secrets, store }: Dependencies): Activities {
  return supervised<Activities>({
    ...instanceActivities(platforms, secrets),
    ...watcherActivities(platforms, store),
    readProgress: (saga, uid) => store.machines.readProgress(saga, uid),
  });
}
