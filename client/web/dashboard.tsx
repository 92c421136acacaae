import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { kindCalled } from '../../model/kinds';
import { wordOf } from '../../model/kinds/names';
import { whyUnlisted } from '../../model/machine/unreadable';
import { messageOf } from '../../model/problem';
import { count, someOf, withFullStop } from '../../model/text';
import type { Client } from '../client';
import { Link, scrollPosition, useView, type View } from './address';
import { Opens, PageContext } from './dialog';
import { Events } from './events';
import { FleetPage } from './fleet-page';
import { InstallationNotices, PauseButton, useInstallation } from './installation';
import { type Fleet, useLive, usePolled } from './live';
import { MachinePage } from './machine-page';
import { ApplyDialog } from './manifests';
import { ResourcePage } from './resources';
import { clientWith } from './session';

const NOTICE_MS = 6_000;

export function Dashboard({ token, signOut }: { token: string; signOut: (reason?: string) => void }): VNode {
  const view = useView();
  const subject = view.machine ?? (view.show && (view[view.show as keyof View] ?? 'Events'));
  const main = useRef<HTMLElement>(null);
  const [dialog, open] = useState<VNode | undefined>(undefined);
  const [notice, notify] = useState('');
  const client = useMemo(() => clientWith(token), [token]);
  const { fleet, caller, outage, unreadable = [] } = useLive(client, (error) => signOut(messageOf(error)));
  const installation = useInstallation(client, caller);
  const services = { client, fleet, caller, isPaused: installation.status?.paused, notice, open, notify };

  // An ordinary effect is cleaned up a frame late, and until then the last timer could take away the next notice.
  useLayoutEffect(() => {
    if (!notice) return;
    const timer = setTimeout(() => notify(''), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  // A new page starts at its top, and Back restores the scroll position.
  useEffect(() => {
    document.title = subject ? `${subject} · Tenure` : 'Tenure';
    main.current!.focus({ preventScroll: true });
    scrollTo(0, scrollPosition());
  }, [subject, view.uid]);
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
        <Link to={{ show: 'events' }}>Events</Link>
        <p class="buttons">
          {caller && (
            <span class="quiet">
              {caller.name}
              {caller.role !== caller.name && ` (${caller.role})`}
            </span>
          )}
          {caller?.hasQuotas && <Quotas client={client} />}
          <button onClick={() => signOut()}>Sign out</button>
          <PauseButton {...installation} />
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
        {unreadable[0] && (
          <p class="callout bad" role="alert">
            {whyUnlisted(unreadable[0])}
            {unreadable.length > 1 &&
              ` The same goes for ${someOf(unreadable.slice(1).map(({ kind, name }) => name ?? `a ${kind}`))}.`}
          </p>
        )}
        {!fleet && !outage && (
          <p class="empty" role="status">
            Loading the fleet…
          </p>
        )}
        {fleet && <InstallationNotices {...installation} />}
        {fleet && <Page fleet={fleet} view={view} outage={outage} />}
      </main>
      {dialog}
      <p class="notice" role="status">
        {notice}
      </p>
    </PageContext.Provider>
  );
}

function Quotas({ client }: { client: Client }): VNode {
  const { value: quotas = [] } = usePolled(() => client.quotas(), [client]);
  return (
    <>
      {quotas.map(({ of, used, machines }) => (
        <span key={of} class={`badge ${used < machines ? 'quiet' : 'bad'}`} title={`The quota of ${of}`}>
          {used} of {count(machines, 'machine')}
        </span>
      ))}
    </>
  );
}

function Page({ fleet, view, outage }: { fleet: Fleet; view: View; outage?: string }): VNode {
  const { machine, uid, show } = view;
  if (machine) {
    return <MachinePage key={`${machine}/${uid}`} fleet={fleet} outage={outage} name={machine} view={view} />;
  }
  const kind = kindCalled(show);
  const name = kind && view[wordOf(kind)];
  if (name) return <ResourcePage key={`${kind}/${name}`} fleet={fleet} view={view} kind={kind} name={name} />;
  if (show !== 'events') return <FleetPage fleet={fleet} view={view} />;
  return (
    <>
      <h1 class="unseen">Who has done what</h1>
      <Events view={view} />
    </>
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
