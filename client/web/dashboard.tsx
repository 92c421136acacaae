import type { VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { messageOf } from '../../model/problem';
import { withFullStop } from '../../model/text';
import { Link, scrollPosition, useView } from './address';
import { ApplyDialog } from './changing';
import { Opens, PageContext } from './dialog';
import { FleetPage } from './fleet-page';
import { useLive } from './live';
import { MachinePage } from './machine-page';
import { clientWith } from './session';

const NOTICE_MS = 6_000;

export function Dashboard({ token, signOut }: { token: string; signOut: (reason?: string) => void }): VNode {
  const view = useView();
  const main = useRef<HTMLElement>(null);
  const [dialog, open] = useState<VNode | undefined>(undefined);
  const [notice, notify] = useState('');
  const client = useMemo(() => clientWith(token), [token]);
  const { fleet, caller, outage } = useLive(client, (error) => signOut(messageOf(error)));
  const services = { client, fleet, mayChange: caller?.role === 'admin', open, notify };

  useEffect(() => {
    const timer = setTimeout(() => notify(''), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  // A new page starts at its top, and Back restores the scroll position. Any open dialog closes with its page.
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
    <PageContext.Provider value={services}>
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
    </PageContext.Provider>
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
