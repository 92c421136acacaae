// Reads what kubernetes/join/render.ts writes. A YAML parser would cost more than all the rest of a join.
import type { Taint } from '../../../../kubernetes/objects';

export interface UserData {
  /** By path. */
  files: Map<string, string>;
  script: string;
}

/** What a kubelet registers its Node with. */
export interface Registration {
  nodeName: string;
  labels: Record<string, string>;
  taints: Taint[];
  asksForCertificate?: boolean;
}

const QUOTED = String.raw`"([^"\\]*(?:\\.[^"\\]*)*)"`;
const CLOUD_INIT_FILE = new RegExp(`path: ${QUOTED}\\s+content: ${QUOTED}`, 'g');
const SHELL_FILE = /printf %s '([^']*(?:'\\''[^']*)*)' > '(\/[^']*)'/g;

/** In YAML's double quotes, a blank line stands for a line break, and a space beside it is escaped. */
const unquoted = (text: string): string =>
  JSON.parse(
    `"${text
      .replace(/\\(.)/g, (escape, character) => (character === ' ' ? '\\u0020' : escape))
      .replace(/\n(\n+) */g, (_, blank) => '\\n'.repeat(blank.length))}"`,
  );

/** The files that this shell script writes. */
export const filesWrittenBy = (script: string) =>
  new Map([...script.matchAll(SHELL_FILE)].map(([, text, path]) => [path!, text!.replaceAll(`'\\''`, "'")]));

/** Takes a message for cloud-init, or one script. */
export function readUserData(text: string): UserData {
  if (text.startsWith('#!')) {
    const [before, script = ''] = text.split('echo "the join" > stage\n');
    return { files: filesWrittenBy(before!), script };
  }
  const part = (name: string) =>
    Buffer.from(new RegExp(`filename="${name}"\\n\\n([^-]+)`).exec(text)?.[1] ?? '', 'base64').toString();
  const files = [...part('tenure-files').matchAll(CLOUD_INIT_FILE)];
  return {
    files: new Map(files.map(([, path, content]) => [path!, unquoted(content!)])),
    script: part('zz-tenure-join'),
  };
}

/** The first text that this key has, at any depth. */
export const valueIn = (yaml: string, key: string) => new RegExp(`(?:^|\\s)${key}: "(.*)"`).exec(yaml)?.[1];

/** The lines that are indented under this key. */
const blockIn = (yaml: string, key: string) =>
  new RegExp(`^( *)${key}:\\n((?:\\1 .*\\n)*)`, 'm').exec(yaml)?.[2] ?? '';

export const listIn = (yaml: string, key: string) =>
  [...blockIn(yaml, key).matchAll(/- "(.*)"/g)].map(([, item]) => item!);

const labelsOf = (pairs: string[]) => Object.fromEntries(pairs.map((pair) => pair.split('=')));

export function kubeadmRegistration(config: string): Registration {
  const block = blockIn(config, 'nodeRegistration');
  const [, labels] = /node-labels(?:"\s+value)?: "(.*)"/.exec(block)!;
  const taints = blockIn(block, 'taints').split('- ').slice(1);
  return {
    nodeName: /^ {2}name: "(.*)"/m.exec(block)![1]!,
    labels: labelsOf(labels!.split(',')),
    asksForCertificate: /rotate-server-certificates("\s+value)?: "true"/.test(block),
    taints: taints.map((text) => ({
      key: valueIn(text, 'key')!,
      value: valueIn(text, 'value') || undefined,
      effect: valueIn(text, 'effect')!,
    })),
  };
}

export function rancherRegistration(config: string): Registration {
  return {
    nodeName: valueIn(config, 'node-name')!,
    labels: labelsOf(listIn(config, 'node-label\\+')),
    taints: listIn(config, 'node-taint\\+').map((text) => {
      const [, key, value, effect] = /^([^=:]+)(?:=([^:]*))?:(.+)$/.exec(text)!;
      return { key: key!, value, effect: effect! };
    }),
  };
}
