import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Caller } from '../../model/access/caller';
import { type InstallationStatus, warningsIn } from '../../model/installation/schema';
import { count } from '../../model/text';
import type { Client } from '../client';
import { Dialog, Opens, usePage } from './dialog';
import { usePolled } from './live';
import { Headings, inLocalTime, Panel, Whole } from './parts';

interface Props {
  status?: InstallationStatus;
  /** A confined token can neither pause nor resume. */
  isConfined: boolean;
  reload: () => void;
}

export function useInstallation(client: Client, caller: Caller | undefined): Props {
  const [loadedAt, setLoadedAt] = useState(0);
  const { value: status } = usePolled(() => client.installation.get(), [client, loadedAt]);
  const isConfined = Boolean(caller?.clusters ?? caller?.providers);
  return { status, isConfined, reload: () => setLoadedAt(Date.now()) };
}

export function PauseButton(props: Props): VNode | null {
  if (!props.status || props.isConfined) return null;
  return props.status.paused ? (
    <Opens dialog={<ResumeDialog {...props} />}>Resume Tenure…</Opens>
  ) : (
    <Opens dialog={<PauseDialog {...props} />}>Pause Tenure…</Opens>
  );
}

function useChange(action: 'pause' | 'resume', reload: () => void): () => Promise<string> {
  const { client } = usePage();
  return async () => {
    const { paused } = await client.installation[action]().finally(reload);
    return paused ? 'Paused.' : 'Resumed.';
  };
}

function PauseDialog({ reload }: Props): VNode {
  const act = useChange('pause', reload);
  return (
    <Dialog title="Pause Tenure?" verb="Pause" act={act}>
      <p>
        Nothing is healed, scaled, rolled out, upgraded or swept until you resume. Machines keep running, and
        you can still create, adopt and delete them.
      </p>
    </Dialog>
  );
}

function ResumeDialog({ reload }: Props): VNode {
  const { client } = usePage();
  const { value: status, problem } = usePolled(() => client.installation.get(), []);
  const unsettled = status?.differences.length ?? 0;
  const act = useChange('resume', reload);
  return (
    <Dialog
      title="Resume Tenure?"
      verb="Resume"
      danger={unsettled > 0}
      act={(status ?? problem) ? act : undefined}
    >
      <p>
        It heals, scales and rolls out again at once, and goes on with the work that the pause has held up.
      </p>
      {problem && <p class="callout bad">{problem}</p>}
      {unsettled > 0 && (
        <p class="callout bad">
          The records still have {count(unsettled, 'difference')} from the platforms. Tenure will act on the
          records as they are.
        </p>
      )}
    </Dialog>
  );
}

/** For a dialog that says what a pool will do. */
export function WaitsForResume(): VNode | null {
  return usePage().isPaused ? (
    <p class="callout warn">Tenure is paused, so no pool scales or rolls out until you resume Tenure.</p>
  ) : null;
}

/** Every page begins with these, because they change what everything on it means. */
export function InstallationNotices({ status }: Props): VNode | null {
  if (!status) return null;
  const { paused, reason, differences } = status;
  return (
    <>
      {paused && (
        <div class="callout warn" role="status">
          <strong>Tenure is paused, and decides nothing by itself.</strong>
          <p>{inLocalTime(reason)}</p>
        </div>
      )}
      {differences.length > 0 && (
        <Panel title="Differences from the platforms">
          <div class="scroll">
            <table class="wraps">
              <Headings names={['Object', 'What differs, and what to do']} />
              <tbody>
                {differences.map(({ kind, name, message }) => (
                  <tr key={`${kind}/${name}/${message}`}>
                    <td>
                      <Whole>
                        {kind} {name}
                      </Whole>
                    </td>
                    <td class="sentence">{message}</td>
                  </tr>
                ))}
              </tbody>
            </table>
          </div>
        </Panel>
      )}
      {warningsIn(status).map((warning) => (
        <div key={warning} class="callout warn" role="status">
          <p>{inLocalTime(warning)}</p>
        </div>
      ))}
    </>
  );
}
