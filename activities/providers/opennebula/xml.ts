import { XMLParser } from 'fast-xml-parser';

/** An element: its text, or its children by name. A child that repeats is a list. */
export type Xml = string | { [name: string]: Xml | Xml[] | undefined };

const parser = new XMLParser({ parseTagValue: false, trimValues: false, htmlEntities: true });

export function parseXml(text: string): Xml {
  return parser.parse(text) as Xml;
}

/** All the elements at a path of names. */
export function elements(root: Xml | undefined, ...path: string[]): Xml[] {
  let found: Xml[] = root === undefined ? [] : [root];
  for (const name of path) {
    found = found.flatMap<Xml>((parent) => (typeof parent === 'string' ? [] : (parent[name] ?? [])));
  }
  return found;
}

/** The text of the first element at a path. */
export function textAt(root: Xml | undefined, ...path: string[]): string | undefined {
  const [first] = elements(root, ...path);
  return typeof first === 'string' ? first : undefined;
}

/** An element's children that are plain text, by name. */
export function attributesOf(element: Xml | undefined): Record<string, string> {
  const children = typeof element === 'object' ? Object.entries(element) : [];
  return Object.fromEntries(
    children.filter(
      (child): child is [string, string] => child[0] !== '#text' && typeof child[1] === 'string',
    ),
  );
}

export function writeXml(name: string, content: Xml | Xml[] | undefined): string {
  if (content === undefined) return '';
  if (Array.isArray(content)) return content.map((each) => writeXml(name, each)).join('');
  const inner =
    typeof content === 'string'
      ? content.replace(/[&<>\r]/g, (character) => ESCAPES[character]!)
      : Object.entries(content)
          .map(([child, value]) => writeXml(child, value))
          .join('');
  return `<${name}>${inner}</${name}>`;
}

/** A parser would turn a bare carriage return into a line feed. */
const ESCAPES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '\r': '&#13;' };
