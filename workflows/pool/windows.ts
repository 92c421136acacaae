import type { WindowScope } from '../../activities/pools/windows';
import type { PoolState } from '../../model/pool/members';
import { activity } from './activity';

/** Learns when the pool's windows and its cluster's are open together. */
export class PoolWindows {
  private changes = 0;

  constructor(private readonly state: PoolState) {}

  /** An activity that begins a disruption takes this and looks again, because it can run long after the plan. */
  get scope(): WindowScope {
    const { windows, template } = this.state.record.spec;
    return { windows, cluster: template.cluster };
  }

  /** The windows may have changed, so nothing begins until they have been read again. */
  expire(): void {
    const { state } = this;
    this.changes++;
    state.window = state.window?.closesAt === undefined ? undefined : { ...state.window, isStale: true };
  }

  async read(): Promise<void> {
    const { changes } = this;
    const window = await activity('Find the next maintenance window').readWindow(this.scope);
    if (changes === this.changes) this.state.window = window;
  }
}
