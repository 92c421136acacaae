import { withTimeout } from '../../io/timeout';
import { refOf } from '../../model/machine/ref';
import { TenureError } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import type { ConfiguredProvider, Providers } from '../../providers/runtime/configured-provider';
import type { Store } from '..';
import type { FleetView } from '../fleet';
import { type Finding, findingsOn } from './findings';

/**
 * Pauses if a platform shows work of Tenure's own that the records lack: an instance that it has made, or one that it has
 * let go of. No restart or outage explains either. An instance that is gone is not such a sign, and neither is anything
 * that a watcher has reported before. A process checks each provider once.
 */
export class LaterWorkCheck {
  /**
   * The providers that have been checked, each with the names of its machines that could not be read then. Any other gave
   * no answer at the start, or was added to the configuration after it.
   */
  private readonly leftOut: Map<string, string[]>;

  constructor(
    private readonly store: Store,
    private readonly providers: Providers,
  ) {
    this.leftOut = new Map([...providers.byName.keys()].map((name) => [name, []]));
  }

  /**
   * An outage is no sign of a restore, so a provider that fails or is slow is left to {@link catchUp}. So is a machine whose
   * record cannot be read.
   */
  async atStart(deadlineMs: number): Promise<void> {
    const fleet = await this.store.fleet.view();
    const findings = await Promise.all(
      [...this.providers.byName.values()].map((provider) => {
        this.leftOut.set(provider.name, unreadableOn(provider, fleet));
        return withTimeout(this.findingsOn(provider, fleet), deadlineMs, this.store.clock).catch(() => {
          this.leftOut.delete(provider.name);
          return [];
        });
      }),
    );
    await this.pauseIfLater(findings.flat());
  }

  /**
   * A watcher calls this before it syncs, because its report would excuse the signs. Throws if the provider still cannot be
   * read. What happens after a check is no sign of a restore, so only a record that was left out and is back brings another.
   */
  async catchUp(provider: ConfiguredProvider): Promise<void> {
    const leftOut = this.leftOut.get(provider.name);
    if (leftOut?.length === 0) return;
    const fleet = await this.store.fleet.view();
    const unreadable = unreadableOn(provider, fleet);
    if (leftOut?.every((name) => unreadable.includes(name))) return;
    await this.pauseIfLater(await this.findingsOn(provider, fleet));
    this.leftOut.set(provider.name, unreadable);
  }

  private async findingsOn(provider: ConfiguredProvider, fleet: FleetView): Promise<Finding[]> {
    // A machine in another account can never be looked up, and must not keep the others from being watched.
    const account = await provider.accountId();
    const own = fleet
      .partly({ provider: provider.name })
      .readable.filter((each) => seemsWell(each) && (refOf(each).scope ?? account) === account);
    return findingsOn(this.store, provider, own, fleet.readable, fleet.partly({}).unreadable);
  }

  private async pauseIfLater(findings: Finding[]): Promise<void> {
    if (findings.length === 0) return;
    const { watchers, pause } = this.store;
    const reports = await watchers.reports([...this.providers.byName.keys()]).catch((error: unknown) => {
      // A report that cannot be read excuses nothing.
      if (error instanceof TenureError) return [];
      throw error;
    });
    const reported = new Set(reports.flatMap(({ orphans }) => orphans.map(({ uid }) => uid)));
    const isLater = (finding: Finding): boolean =>
      finding.type === 'unknown'
        ? !reported.has(finding.instance.uid)
        : finding.type === 'released' && seemsWell(finding.machine);
    if (!findings.some(isLater)) return;
    const earlier = await pause.read();
    if (!earlier?.restore) await pause.markRestored(earlier);
  }
}

const unreadableOn = (provider: ConfiguredProvider, fleet: FleetView): string[] =>
  fleet.partly({ provider: provider.name }).unreadable.map(({ name }) => name);

const seemsWell = ({ status }: MachineRecord): boolean => status.phase === 'Running' && !status.instanceError;
