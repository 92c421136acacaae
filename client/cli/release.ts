import { TenureError } from '../../model/problem';
import type { Tenure } from '../tenure';
import { print } from './output';
import { parseOne } from './resources';

export interface ReleaseOptions {
  hook?: string;
  address?: string;
  uid?: string;
}

export async function release(
  tenure: Tenure,
  words: string[],
  { hook, address, uid }: ReleaseOptions,
): Promise<void> {
  const { kind, name } = parseOne(words, ['machine', 'addresspool']);
  if (kind === 'machine' && hook && !address) {
    await tenure.machines.releaseHook(name, hook, { uid });
    print(`machine/${name} hook ${hook} released`);
  } else if (kind === 'addresspool' && address && !hook) {
    await tenure.addressPools.free(name, address, { uid });
    print(`addresspool/${name} address ${address} released`);
  } else throw new TenureError(400, 'Give a machine with --hook, or an address pool with --address.');
}
