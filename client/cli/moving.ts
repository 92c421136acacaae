import { Secrets } from '../../io/secrets';
import { TenureError } from '../../model/problem';
import { type Config, loadConfig } from '../../workers/config';
import { createLogger } from '../../workers/log';
import { backUp, restore } from '../../workers/moving/backup';
import { recordCommand, withStore } from '../../workers/moving/session';
import { assertExists, exportInstallation, importInstallation } from '../../workers/moving/transfer';
import { rotateGeneratedKey } from '../../workers/sealing';
import { invocation } from './invocation';
import { print } from './output';
import { nameInstallation, report } from './report';

const COMMANDS = { backup: backUp, restore, export: exportInstallation, import: importInstallation };

export async function move(
  command: keyof typeof COMMANDS,
  file: string,
  options: { config?: string; passphraseFile?: string },
): Promise<void> {
  const archive = { file, passphrase: await readPassphrase(options.passphraseFile) };
  print(
    await COMMANDS[command](
      await namedConfig(options.config),
      archive,
      createLogger({ besideProgress: true }),
    ),
  );
  report({ kind: 'file', name: file, outcome: ['backup', 'export'].includes(command) ? 'written' : 'read' });
}

async function namedConfig(file: string | undefined): Promise<Config> {
  const config = await loadConfig(file);
  // Without a file, the data folder is all that tells this installation from another.
  invocation().installation = {
    context: invocation().context?.name,
    config: config.digest ? config.file : config.dataDir,
  };
  nameInstallation();
  return config;
}

/** An empty passphrase is refused, because a script whose variable is unset would write an open file. */
async function readPassphrase(file: string | undefined): Promise<string | undefined> {
  const given =
    file === undefined ? process.env.TENURE_PASSPHRASE : await new Secrets('.', '.').text({ file });
  const passphrase = given?.trim();
  if (passphrase !== '') return passphrase;
  throw new TenureError(400, `The passphrase in ${file ?? 'TENURE_PASSPHRASE'} is empty.`);
}

export async function rotateKey(options: { config?: string }): Promise<void> {
  const config = await namedConfig(options.config);
  await assertExists(config);
  print(
    await withStore(config, createLogger({ besideProgress: true }), async (store) => {
      const outcome = await rotateGeneratedKey(config, store.keys);
      await recordCommand(store, 'rotate-key', 'The generated key is replaced.');
      return outcome;
    }),
  );
  report({ kind: 'key', name: 'generated', outcome: 'replaced' });
}
