import { loadConfig } from '../../workers/config';
import { diagnose } from '../../workers/doctor';
import { print, remark, Table } from './output';

export async function doctor(options: { config?: string }): Promise<void> {
  const findings = await diagnose(await loadConfig(options.config), remark);
  print(
    ...new Table().format(
      findings.map(({ ok, warning, subject, message }) => [
        warning ? 'WARNING' : ok ? 'ok' : 'FAILED',
        subject,
        message,
      ]),
    ),
  );
  if (findings.some(({ ok }) => !ok)) process.exitCode = 1;
}
