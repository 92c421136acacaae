import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { z } from 'zod';
import { codeOf } from '../model/problem';

/** A kubeconfig's `exec`. */
export interface ExecPlugin {
  apiVersion: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
}

const credential = z.object({
  status: z.object({ token: z.string().regex(/^[!-~]+$/), expirationTimestamp: z.string().nullish() }),
});

const RENEW_EARLY_MS = 60_000;
/** A token that does not say when it expires is kept this long. */
const LIFE_MS = 600_000;

/** Runs a credential plug-in, and keeps its token until shortly before that expires. */
export class PluginToken {
  private current?: Promise<string>;
  private goodUntil = 0;

  constructor(private readonly plugin: ExecPlugin) {}

  get(): Promise<string> {
    if (!this.current || Date.now() > this.goodUntil) {
      this.goodUntil = Infinity;
      this.current = this.run();
      // A failure is cached briefly, so that a hundred calls do not run a failing plug-in a hundred times.
      this.current.catch(() => (this.goodUntil = Date.now() + 2_000));
    }
    return this.current;
  }

  /** Called when the cluster has refused the token, so that a new one is fetched soon. */
  expire(): void {
    if (this.goodUntil !== Infinity) this.goodUntil = Math.min(this.goodUntil, Date.now() + 2_000);
  }

  /** Runs the plug-in. The errors never quote its output, which may be the token. */
  private async run(): Promise<string> {
    const { apiVersion, command, args, env } = this.plugin;
    const variables = {
      ...process.env,
      ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({
        apiVersion,
        kind: 'ExecCredential',
        spec: { interactive: false },
      }),
    };
    let status: z.output<typeof credential>['status'];
    try {
      const { stdout } = await promisify(execFile)(command, args ?? [], { env: variables, timeout: 30_000 });
      ({ status } = credential.parse(JSON.parse(stdout)));
    } catch (error) {
      const code = codeOf(error);
      const cause =
        code === 'ENOENT'
          ? 'is not installed'
          : typeof code === 'number'
            ? `ended with status ${code}`
            : 'gave no token';
      throw new Error(`The kubeconfig's plug-in ${command} ${cause}. Run it by hand to see why.`);
    }
    const expiresAt = Date.parse(status.expirationTimestamp ?? '') || Date.now() + LIFE_MS;
    this.goodUntil = Math.max(Date.now() + 2_000, expiresAt - RENEW_EARLY_MS);
    return status.token;
  }
}
