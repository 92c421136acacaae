import type { VNode } from 'preact';
import type { AddressPool } from '../../model/addresses/schema';
import { isConfined } from '../../model/scope';
import { count } from '../../model/text';
import { unless } from '../http';
import { go, Link, type View } from './address';
import { Dialog, Opens, usePage } from './dialog';
import { Events } from './events';
import { type Fleet, useNow, usePolled } from './live';
import { EditDialog } from './manifests';
import { ageOf, FactList, Headings, pageOf, Pager, Panel, Whole } from './parts';
import { actOnShown } from './shown';

type Lease = AddressPool['status']['leases'][number];

export function AddressPoolLink({ name }: { name: string }): VNode {
  return <Link to={{ show: 'addresspool', addresspool: name }}>{name}</Link>;
}

function FreeBadge({ pool: { status } }: { pool: AddressPool }): VNode {
  return (
    <span class={`badge ${status.free > 0 ? 'good' : 'bad'}`}>
      {status.free.toLocaleString('en', { notation: status.free < 1e6 ? 'standard' : 'scientific' })} free
    </span>
  );
}

/** The event stream does not carry address pools, so they are polled. A notice means that the user has changed something. */
export function AddressPoolList(): VNode {
  const { client, notice } = usePage();
  const { value: pools, problem } = usePolled(() => client.addressPools.list(), [notice]);
  return (
    <Panel title="Address pools">
      {(problem || !pools?.[0]) && (
        <p class="empty">{problem ?? (pools ? 'There are no address pools.' : 'Loading…')}</p>
      )}
      {pools?.map((pool) => (
        <div key={pool.metadata.uid} class="item">
          <AddressPoolLink name={pool.metadata.name} />
          <FreeBadge pool={pool} />
          <p class="quiet">{pool.spec.ranges.join(', ')}</p>
        </div>
      ))}
    </Panel>
  );
}

export function AddressPoolPage({ fleet, view }: { fleet: Fleet; view: View }): VNode {
  const { client, caller, notice } = usePage();
  const name = view.addresspool!;
  const { value, problem } = usePolled(
    async () => ({ pool: await unless(404, client.addressPools.get(name)) }),
    [notice],
  );
  const pool = value?.pool;
  // Address pools belong to the whole installation, so a confined token changes none.
  const mayChange = !isConfined(caller ?? {});
  const events = (
    <Events
      view={view}
      subject={{ kind: 'addresspool', name, uid: pool?.metadata.uid }}
      version={pool?.status.lastChange?.time}
    />
  );
  return (
    <>
      <div class="title">
        <h1>
          <Link to={{}}>Address pools</Link> / {name}
        </h1>
        {pool && <FreeBadge pool={pool} />}
        {pool && mayChange && (
          <p class="buttons">
            <Opens dialog={<EditDialog target={pool} />}>Edit…</Opens>
            <Opens dialog={<DeleteAddressPoolDialog pool={pool} />} class="danger">
              Delete…
            </Opens>
          </p>
        )}
      </div>
      {(problem || !pool) && (
        <p role="status">{problem ?? (value ? `There is no address pool ${name}.` : 'Loading…')}</p>
      )}
      {!pool ? (
        value && events
      ) : (
        <div class="columns">
          <div>
            <Leases pool={pool} fleet={fleet} view={view} mayChange={mayChange} />
            {events}
          </div>
          <aside>
            <FactList
              facts={{
                Ranges: pool.spec.ranges.map((range) => <div key={range}>{range}</div>),
                Prefix: `/${pool.spec.prefix}`,
                Gateway: pool.spec.gateway,
                DNS: pool.spec.nameservers?.join(', '),
                Domains: pool.spec.searchDomains?.join(', '),
                UID: pool.metadata.uid,
              }}
            />
          </aside>
        </div>
      )}
    </>
  );
}

function Leases({
  pool,
  fleet,
  view,
  mayChange,
}: {
  pool: AddressPool;
  fleet: Fleet;
  view: View;
  mayChange: boolean;
}): VNode {
  const now = useNow();
  const live = new Set(fleet.machine.map(({ metadata }) => metadata.uid));
  // The leases that can be released come first.
  const leases = pool.status.leases.toSorted((one, other) => +live.has(one.uid) - +live.has(other.uid));
  return (
    <Panel title="Leases">
      {leases.length === 0 ? (
        <p class="empty">No address is leased.</p>
      ) : (
        <div class="scroll">
          <table class="wraps">
            <Headings names={['Address', 'Machine', 'Age', 'State']} />
            <tbody>
              {pageOf(leases, view).map((lease) => (
                <tr key={lease.address}>
                  <th scope="row">
                    <Whole>{lease.address}</Whole>
                  </th>
                  <td>
                    <Link to={{ machine: lease.machine, uid: lease.uid }}>
                      <Whole>{lease.machine}</Whole>
                    </Link>
                  </td>
                  <td>{ageOf(lease.since, now)}</td>
                  <td>
                    {live.has(lease.uid) ? 'In use' : 'Left behind'}{' '}
                    {mayChange && !live.has(lease.uid) && (
                      <Opens
                        dialog={<ReleaseAddressDialog pool={pool} lease={lease} />}
                        aria-label={`Release ${lease.address}`}
                      >
                        Release…
                      </Opens>
                    )}
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
      <Pager total={leases.length} view={view} />
    </Panel>
  );
}

function ReleaseAddressDialog({
  pool,
  lease: { address, machine, uid },
}: {
  pool: AddressPool;
  lease: Lease;
}): VNode {
  const { client } = usePage();
  const act = (): Promise<string> =>
    client.addressPools.free(pool.metadata.name, address, { uid }).then(() => `${address} is free.`);
  return (
    <Dialog title={`Release the address ${address}?`} verb="Release" danger act={act}>
      <p>
        The machine {machine} was kept or abandoned, so its instance may still use this address. Release it
        once nothing does, because a new machine can then lease it.
      </p>
    </Dialog>
  );
}

function DeleteAddressPoolDialog({ pool }: { pool: AddressPool }): VNode {
  const { client } = usePage();
  const { metadata, status } = pool;
  const act = async (): Promise<string> => {
    await actOnShown(client, pool, (assumed) => client.addressPools.delete(metadata.name, assumed));
    go({});
    return `${metadata.name} is deleted.`;
  };
  return (
    <Dialog title={`Delete address pool ${metadata.name}?`} verb="Delete" danger act={act}>
      {status.leases.length > 0 ? (
        <p class="callout warn">
          It has {count(status.leases.length, 'lease')}, so the delete will be refused.
        </p>
      ) : (
        <p>It has no leases, and no machine is destroyed.</p>
      )}
    </Dialog>
  );
}
