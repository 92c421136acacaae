import type { VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { messageOf } from '../../model/problem';
import { withFullStop } from '../../model/text';
import { Link, scrollPosition, useView } from './address';
import { ApplyDialog } from './changing';
import { DeskContext, Opens } from './dialog';
import { FleetPage } from './fleet-page';
import { useLive } from './live';
import { MachinePage } from './machine-page';
import { clientWith } from './session';

const NOTICE_MS = 6_000;

export function Dashboard({ token, signOut }: { token: string; signOut: (reason?: string) => void }): VNode {
  const view = useView();
  const main = useRef<HTMLElement>(null);
  const [dialog, open] = useState<VNode | undefined>(undefined);
  const [notice, tell] = useState('');
  const client = useMemo(() => clientWith(token), [token]);
  const { fleet, caller, outage } = useLive(client, (error) => signOut(messageOf(error)));
  const desk = { client, fleet, mayChange: caller?.role === 'admin', open, tell };

  useEffect(() => {
    const timer = setTimeout(() => tell(''), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  // A new page is read from its top, and one that is gone back to from where it was left. A dialog belongs to its page.
  useEffect(() => {
    document.title = view.machine ? `${view.machine} · Tenure` : 'Tenure';
    main.current!.focus({ preventScroll: true });
    scrollTo(0, scrollPosition());
    open(undefined);
  }, [view.machine, view.uid]);
  useEffect(() => {
    addEventListener('keydown', searchOnSlash);
    return () => removeEventListener('keydown', searchOnSlash);
  }, []);

  return (
    <DeskContext.Provider value={desk}>
      <header>
        <Link to={{}} class="brand">
          <img src="icon.svg" alt="" /> Tenure
        </Link>
        <span class={`badge ${outage ? 'bad' : fleet ? 'good' : 'quiet'}`}>
          {outage ? 'Not live' : fleet ? 'Live' : 'Connecting'}
        </span>
        <p class="buttons">
          {caller && (
            <span class="quiet">
              {caller.name}
              {caller.role !== caller.name && ` (${caller.role})`}
            </span>
          )}
          <button onClick={() => signOut()}>Sign out</button>
          <Opens dialog={<ApplyDialog provider={fleet?.provider[0]?.name ?? 'local'} />} class="primary">
            Apply a manifest…
          </Opens>
        </p>
      </header>
      <main ref={main} tabIndex={-1}>
        {outage && (
          <p class="callout bad" role="alert">
            {withFullStop(outage)} {fleet && 'What you see may be out of date.'} Trying again…
          </p>
        )}
        {!fleet && !outage && (
          <p class="empty" role="status">
            Loading the fleet…
          </p>
        )}
        {fleet &&
          (view.machine ? (
            <MachinePage
              key={`${view.machine}/${view.uid}`}
              fleet={fleet}
              outage={outage}
              name={view.machine}
              uid={view.uid}
            />
          ) : (
            <FleetPage fleet={fleet} view={view} />
          ))}
      </main>
      {dialog}
      <p class="notice" role="status">
        {notice}
      </p>
    </DeskContext.Provider>
  );
}

function searchOnSlash(event: KeyboardEvent): void {
  const search = document.getElementById('search');
  if (event.key !== '/' || !search || (event.target as Element).closest('input, textarea, select, dialog')) {
    return;
  }
  event.preventDefault();
  search.focus();
}
