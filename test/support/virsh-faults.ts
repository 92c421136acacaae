import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import which from 'which';
import type { Installation } from './installation';
import { until } from './waiting';

/**
 * Puts a script before the real virsh on an installation's PATH. It counts the processes, and gets in the way of the
 * next one that has a command for a machine. Commands name a machine by its UID, and a domain's XML by its name.
 */
export class VirshFaults {
  readonly folder = mkdtempSync(join(tmpdir(), 'tenure-virsh-'));

  constructor(site: Installation) {
    writeFileSync(
      join(this.folder, 'virsh'),
      `#!/bin/sh
cd "$(dirname "$0")"
echo >> processes
for rule in *.rule; do
  [ -e "$rule" ] || break
  read -r command subject fault < "$rule"
  case $4 in *"'$command'"*) ;; *) continue ;; esac
  { echo "$4"; [ "$command" != define ] || cat /dev/fd/3; } | grep -qF "$subject" || continue
  mv "$rule" "$rule.met" || continue
  case $fault in
    lose-reply) ${which.sync('virsh')} "$@" > /dev/null 2>&1 ;;
    hold) while [ -e "$rule.met" ]; do sleep 0.1; done; exec ${which.sync('virsh')} "$@" ;;
    delay) (while [ -e "$rule.met" ]; do sleep 0.1; done; ${which.sync('virsh')} "$@"; : > "$rule.landed") > /dev/null 2>&1 & ;;
  esac
  echo 'error: End of file while reading data: Input/output error' >&2
  exit 1
done
exec ${which.sync('virsh')} "$@"
`,
      { mode: 0o755 },
    );
    site.env.PATH = `${this.folder}:${site.env.PATH}`;
  }

  close() {
    rmSync(this.folder, { recursive: true });
  }

  get processes() {
    return readFileSync(join(this.folder, 'processes')).length;
  }

  /**
   * - `lose-reply`: the commands run, and the connection then breaks.
   * - `drop`: the connection breaks first.
   * - `hold`: they wait for `release`.
   * - `delay`: the connection breaks, and they run after `release`.
   */
  once(command: string, subject: string, fault: 'lose-reply' | 'drop' | 'hold' | 'delay') {
    const rule = join(this.folder, `${command}-${subject}.rule`);
    writeFileSync(rule, `${command} ${subject} ${fault}\n`);
    return {
      met: () => until(() => existsSync(`${rule}.met`)),
      release: () => rmSync(`${rule}.met`),
      landed: () => until(() => existsSync(`${rule}.landed`)),
    };
  }
}
