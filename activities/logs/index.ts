import type { MachineRecord } from '../../model/record';
import type { Subject } from '../../model/subject';
import type { Dependencies } from '..';
import { isGone, type Platform } from '../platform';
import { NoLog } from '../providers/provider';
import type { Secrets } from '../secrets';
import { resolveUserData } from '../user-data';
import { lastLines, sanitize, secretsIn } from './sanitize';

export interface LogActivities {
  /** The last lines of the instance's output, or nothing if they cannot be read soon. */
  readLastLines(subject: Subject): Promise<string | undefined>;
}

/** A rollback waits for the last lines no longer than this. */
const PATIENCE_MS = 10_000;

export function logActivities(dependencies: Dependencies): LogActivities {
  return {
    async readLastLines(subject) {
      const late = new Promise<undefined>((resolve) =>
        setTimeout(() => resolve(undefined), PATIENCE_MS).unref(),
      );
      const reading = async (): Promise<string | undefined> => {
        const output = await readOutput(dependencies.platforms.get(subject.provider), subject);
        return output && lastLines(await sanitizeFor(subject, output, dependencies));
      };
      return (await Promise.race([reading().catch(() => undefined), late])) || undefined;
    },
  };
}

/** The end of what the machine's instance has printed, secrets and all. Nothing if it has no instance. */
export async function readOutput(
  { name, settings, provider }: Platform,
  subject: Subject,
): Promise<string | undefined> {
  if (!provider.log) {
    throw new NoLog(
      `Provider ${name} is of the type ${settings.type}, whose platform keeps no log of a console.`,
    );
  }
  const instance = subject.instance && (await provider.get(subject.uid, subject.instance.id));
  return instance && !isGone(instance) ? provider.log(instance) : undefined;
}

export async function sanitizeFor(
  { name, uid }: Subject,
  output: string,
  { store, secrets }: Pick<Dependencies, 'store' | 'secrets'>,
): Promise<string> {
  const record = await store.machines.read(name, uid);
  return sanitize(output, record && (await secretsGivenTo(record, secrets)));
}

/** The secrets of a machine that have no form by which to know them. One whose file has gone is no longer known. */
export async function secretsGivenTo(
  { spec, footprint }: MachineRecord,
  secrets: Secrets,
): Promise<string[]> {
  const source = footprint.cluster?.spec.serverToken;
  const [userData, serverToken] = await Promise.all([
    resolveUserData(spec.userData, secrets).catch(() => undefined),
    source && secrets.line(source).catch(() => undefined),
  ]);
  // The long form of a server token ends in the short form.
  return [...secretsIn(userData ?? ''), serverToken?.split(':').at(-1) ?? ''].filter(Boolean);
}
