import { warningsIn } from '../../model/installation/schema';
import { TenureError } from '../../model/problem';
import { count } from '../../model/text';
import { Tenure } from '../tenure';
import { chooseService } from './contexts/connection';
import { print, printData, remark, Table } from './output';
import { answer, report } from './report';

export async function showInstallation(tenure: Tenure, output: string | undefined): Promise<void> {
  if (output === 'name') throw new TenureError(400, 'The installation has no name.');
  const status = await tenure.installation.get();
  if (output === 'json' || output === 'yaml') return printData(output, status);
  const { tag, paused, reason, differences, notifications } = status;
  print(
    ...new Table().format([
      ['TAG', 'STATE', 'DETAIL'],
      [tag, paused ? 'Paused' : 'Active', reason],
    ]),
  );
  const rows = differences.map(({ kind, name, message }) => [`${kind}/${name}`, message]);
  if (rows.length > 0) print('', ...new Table().format([['DIFFERENCE', 'WHAT TO DO'], ...rows]));
  const receivers = notifications?.map(({ name, state, waiting, deliveredAt = '-' }) => [
    name,
    state,
    String(waiting),
    deliveredAt,
  ]);
  if (receivers) {
    print('', ...new Table().format([['RECEIVER', 'STATE', 'WAITING', 'LAST DELIVERY'], ...receivers]));
  }
  for (const warning of warningsIn(status)) remark(`warning: ${warning}`);
}

export async function pause(tenure: Tenure, { restored }: { restored?: boolean }): Promise<void> {
  const { tag } = await tenure.installation.pause({ restored });
  report({ kind: 'installation', name: tag, outcome: 'paused' });
  print('Tenure is paused. It decides nothing by itself until tenure resume.');
  if (restored) print('Start the Temporal workers, and settle what tenure get installation lists.');
}

export async function resume(tenure: Tenure): Promise<void> {
  const { tag, paused, differences } = await tenure.installation.get();
  await tenure.installation.resume();
  report({ kind: 'installation', name: tag, outcome: paused ? 'resumed' : 'unchanged', differences });
  const left = differences.length > 0 ? `, with ${count(differences.length, 'difference')} unsettled` : '';
  print(paused ? `Tenure is resumed${left}.` : 'Tenure is not paused.');
}

export async function dashboard({ config }: { config?: string }): Promise<void> {
  const service = await chooseService(config);
  const [tenure, url] = [new Tenure(service), service.url.replace(/\/+$/, '')];
  const { codecPath, expiresAt } = await tenure.caller();
  // A code would hand over a token that soon expires. The browser gets a session of its own.
  const link = expiresAt ? `${url}/` : `${url}/#code=${await tenure.signInCode()}`;
  await answer({ url: link, codecUrl: codecPath && `${url}${codecPath}` }, () => [link]);
  if (codecPath) remark(`The codec endpoint for the Temporal UI, to keep secret: ${url}${codecPath}`);
}

/** Says what to know about the installation before an apply. Returns whether the apply may be meant for another one. */
export async function remarkOnInstallation(tenure: Tenure): Promise<boolean> {
  const { paused, warnings } = await tenure.installation.get();
  for (const warning of warnings) remark(`warning: ${warning}`);
  if (paused) remark('Tenure is paused, so a pool takes a change now, and acts on it after tenure resume.');
  return warnings.length > 0;
}
