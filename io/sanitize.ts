// An instance's output ends up in replies, terminals and histories. This file removes secrets and control characters
// from it.
import { LIMITS } from '../model/limits';
import { printable } from '../model/text';

const REDACTED = '[redacted]';

/**
 * What the kernel's clock and the journal put before a program's line on the console. The images of image-builder add
 * the date and the time to each line of cloud-init's output.
 */
export const CONSOLE_PREFIX = /^(?:\[ *[\d.]+\] )?(?:([\w.-]+\[\d+\]): )?(?:\[[\d-]{10} [\d:]{8}\] ?)?/;

/**
 * Escape sequences for colours and cursor movements are dropped. Any other control character is shown in escaped form.
 */
// eslint-disable-next-line no-control-regex
const DECORATION = /\x1b(?:\[[0-?]*[ -/]*[@-~]|[cM78]|\]104\x07)|\0/g;

const TOKENS = [
  // This matches a bootstrap token. At the very end of the output, a token may be only partly printed.
  /\b[a-z0-9]{6}\.[a-z0-9]{16}\b|\b[a-z0-9]{6}\.[a-z0-9]{8,15}$/g,
  // The long form of an RKE2 or k3s token.
  /\bK10[0-9a-f]{64}::[^\s"']*/g,
  // A JSON Web Token, such as a service account's.
  /\beyJ[\w-]{10,}\.[\w.-]*/g,
  /(?<=\bBearer )[^\s"']{8,}/g,
  // The password in a URL.
  /(?<=:\/\/[^\s:/@]{1,64}:)[^\s/@]{1,256}(?=@)/g,
];

/** `name=value`, `name: value` or `--name value`, where the name says that the value is secret. */
const ASSIGNMENT =
  /((?:password|passwd|token|secret|key)["']? ?[:=] ?["']?|--[\w-]{0,40}(?:password|token|secret|key) ["']?)([^\s"']+)/gi;
const BASE64 = /(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40,}={0,2}/g;

/** Not every such value is secret: an error message can follow "token:", and a path can follow "key:". */
function isSecretValue(name: string, value: string): boolean {
  if (value.startsWith('/') || value === REDACTED) return false;
  return /passw/i.test(name) || (value.length >= 8 && /\d/.test(value));
}

/** Returns the words of the user data that may be secrets, in case one of its commands prints them. */
export function secretsIn(userData: string): string[] {
  const assigned = [...userData.matchAll(ASSIGNMENT)].filter(([, name, value]) =>
    isSecretValue(name!, value!),
  );
  const random = (userData.match(/[\w+-]{12,}/g) ?? []).filter(
    (word) => /\d/.test(word) && /[a-z]/i.test(word),
  );
  return [...assigned.map((match) => match[2]!), ...random].filter((word) => word.length >= 6);
}

/** Makes the end of an instance's output safe to show and to store. `secrets` are values that it is known to have been given. */
export function sanitize(output: string, secrets: string[] = []): string {
  const bytes = Buffer.from(output);
  // If the output was cut, its first line is dropped, because it may begin in the middle of a secret.
  const whole =
    bytes.length < LIMITS.logBytes ? output : String(bytes.subarray(-LIMITS.logBytes)).replace(/^.*\n?/, '');
  const text = whole
    .replace(DECORATION, '')
    .replace(/\r*\n\r?|\r+/g, '\n')
    .replaceAll('\t', '    ');
  return redact(text, secrets).split('\n').map(printable).join('\n');
}

/** Replaces whatever has the form of a token or a key, and these known values. */
export function redact(given: string, secrets: string[] = []): string {
  let text = given;
  for (const pattern of TOKENS) text = text.replace(pattern, REDACTED);
  for (const secret of secrets.toSorted((one, other) => other.length - one.length)) {
    text = text.replaceAll(secret, REDACTED);
  }
  text = text.replace(ASSIGNMENT, (all, name: string, value: string) =>
    isSecretValue(name, value) ? name + REDACTED : all,
  );
  return withoutKeys(text.split('\n')).join('\n');
}

/**
 * Removes private keys and other long runs of base64. It works line by line, so that a line does not change when more
 * output follows.
 */
function withoutKeys(lines: string[]): string[] {
  let continues = false;
  return lines.map((line) => {
    const prefix = CONSOLE_PREFIX.exec(line)![0];
    const clean =
      continues && /^ *[A-Za-z0-9+/]+={0,2}$/.test(line.slice(prefix.length))
        ? prefix + REDACTED
        : line
            // In YAML or JSON, a whole key is on one line.
            .replace(/(?<=PRIVATE KEY-----\\n)[^-]+/g, REDACTED)
            .replace(BASE64, (run, at: number) => (isEncoded(run, line.slice(0, at)) ? REDACTED : run));
    continues = clean.endsWith(REDACTED) || /BEGIN [A-Z ]*PRIVATE KEY-----$/.test(clean);
    return clean;
  });
}

/**
 * Whether a run is base64 that may be secret. Paths, hexadecimal digests and the public host keys that cloud-init
 * prints are not.
 */
function isEncoded(run: string, before: string): boolean {
  const isPublic = /(?:(?:ssh-(?:rsa|ed25519)|ecdsa-sha2-\w+) |SHA256:)$/.test(before.slice(-40));
  return !isPublic && [/\d/, /[a-z]/, /[A-Z]/].every((kind) => kind.test(run));
}

/** The last lines of sanitized output, few enough to keep in a machine's record. */
export function lastLines(text: string): string {
  const lines = text.trimEnd().split('\n').slice(-LIMITS.keptLogLines);
  while (lines.length > 1 && lines.join('\n').length > LIMITS.keptLogLength) lines.shift();
  const kept = lines.join('\n').slice(-LIMITS.keptLogLength);
  return kept && `${kept}\n`;
}
