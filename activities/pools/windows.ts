import type { KnownWindow } from '../../model/pool/members';
import { sentenceOf } from '../../model/problem';
import type { PoolRecord } from '../../model/stored/owners';
import { closedUntil, nextOpening, type Windows } from '../../model/windows';
import type { Store } from '../../store';
import { windowsChanged } from '../../workflows/messages/definitions';

/** A pool's own windows, and the cluster whose windows hold for it too. */
export interface WindowScope {
  windows?: Windows;
  cluster?: string;
}

const LOOK_AGAIN_MS = 3_600_000;

export async function readWindow(store: Store, { windows, cluster }: WindowScope): Promise<KnownWindow> {
  const ofCluster = cluster === undefined ? undefined : (await store.clusters.read(cluster))?.spec.windows;
  const now = store.clock.now();
  const unknown = (problem: string): KnownWindow => {
    const opensAt = now + LOOK_AGAIN_MS;
    return { opensAt, closesAt: opensAt, problem };
  };
  try {
    const opening = nextOpening([windows, ofCluster], now);
    if (!opening) return unknown(`Its windows never meet those of the cluster ${cluster}. Let them overlap.`);
    return opening.closesAt === Infinity ? { opensAt: 0 } : opening;
  } catch (error) {
    // This computer may lack a zone that the API's has. To retry for that would stop the pool's healing too.
    return unknown(sentenceOf(error));
  }
}

/** Returns a function that says whether the window is open at the time of each call. It reads the windows once. */
export function windowCheck(store: Store, scope: WindowScope | undefined): () => Promise<boolean> {
  let window: Promise<KnownWindow> | undefined;
  return async () => {
    const { opensAt, closesAt = Infinity } = await (window ??= readWindow(store, scope ?? {}));
    return opensAt <= store.clock.now() && store.clock.now() < closesAt;
  };
}

/**
 * Wakes the pools of a cluster that wait for another time than the cluster's windows give now. A waiting pool does
 * nothing by itself, so it would not notice that they have changed.
 */
export class WaitingPools {
  /** By a pool's UID: the status that was found to be right, or that the pool has been told about. */
  private readonly checked = new Map<string, string>();

  constructor(
    private readonly store: Store,
    private readonly cluster: string,
    private readonly windows: Windows,
  ) {}

  async wakeIfMistaken(pools: PoolRecord[]): Promise<void> {
    for (const { metadata, spec, status } of pools) {
      if (spec.template.cluster !== this.cluster) continue;
      const seen = JSON.stringify([spec.windows, status.window?.opensAt ?? Boolean(status.window)]);
      if (this.checked.get(metadata.uid) === seen) continue;
      if (status.window && this.isMistaken(spec.windows, status.window.opensAt)) {
        await this.store.pools.signal(metadata.name, windowsChanged);
      }
      this.checked.set(metadata.uid, seen);
    }
  }

  private isMistaken(own: Windows, opensAt: string | undefined): boolean {
    return !opensAt || closedUntil([own, this.windows], this.store.clock.now())?.opensAt !== opensAt;
  }
}
