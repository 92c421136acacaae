import { findTemporal } from '../../workers/temporal-binary';

/** Jest's global set-up: installs the programs that the suites run against. */
export default async function installPrograms() {
  process.env.TENURE_TEMPORAL_BINARY = await findTemporal({ announce: console.log });
}
