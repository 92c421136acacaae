import type { AddressPool, AddressPoolManifest } from '../model/addresses/schema';
import type { Http } from './http';
import { Owners } from './owners';

export class AddressPools extends Owners<AddressPool, AddressPoolManifest> {
  constructor(http: Http) {
    super(http, 'address-pool');
  }

  /** Frees an address that an abandoned or kept machine has left. `uid` is that machine's. */
  free(name: string, address: string, { uid }: { uid?: string } = {}): Promise<AddressPool> {
    return this.http.send('DELETE', ['address-pools', name, 'leases', address], { query: { uid } });
  }
}
