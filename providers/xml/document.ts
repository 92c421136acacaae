import { SaxesParser } from 'saxes';

/** An element: its text, or its children by name. A child that repeats is a list. `@name` is an attribute, beside `#text`. */
export type Xml = string | { [name: string]: Xml | Xml[] | undefined };

type Parent = Exclude<Xml, string>;

/**
 * Parses a document, and drops namespace prefixes. By default, it keeps no attributes except types. A truncated element
 * is left out.
 */
export function parseXml(source: string, { attributes: keepsAll = false } = {}): Xml {
  const parser = new SaxesParser({ position: false });
  const open: { parent?: Parent; text: string }[] = [{ text: '' }];
  const parentAt = (index: number): Parent => (open.at(index)!.parent ??= Object.create(null) as Parent);
  const addText = (text: string): void => void (open.at(-1)!.text += text);

  // Syntax errors are ignored here. Callers look for the elements that they expect, and report what they got instead.
  parser.on('error', () => {});
  parser.on('text', addText);
  parser.on('cdata', addText);
  parser.on('opentag', ({ attributes }) => {
    open.push({ text: '' });
    for (const name in attributes) {
      if (keepsAll) parentAt(-1)[`@${name}`] = attributes[name] as string;
      else if (/(^|:)type$/.test(name)) {
        parentAt(-1)[name === 'type' ? '@type' : '@xsi:type'] = attributes[name] as string;
      }
    }
  });
  parser.on('closetag', (tag) => {
    const { parent, text } = open.pop()!;
    if (parent && text.trim()) parent['#text'] = text;
    const [siblings, name] = [parentAt(-1), tag.name.slice(tag.name.indexOf(':') + 1)];
    const earlier = siblings[name];
    if (Array.isArray(earlier)) earlier.push(parent ?? text);
    else siblings[name] = earlier === undefined ? (parent ?? text) : [earlier, parent ?? text];
  });
  parser.write(source).close();
  return parentAt(0);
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
  const text = typeof first === 'object' && '@xsi:type' in first ? (first['#text'] ?? '') : first;
  return typeof text === 'string' ? text : undefined;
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
  if (typeof content === 'string') return `<${name}>${escaped(content)}</${name}>`;
  let [attributes, inner] = ['', ''];
  for (const [key, value] of Object.entries(content)) {
    if (value === undefined) continue;
    if (key.startsWith('@')) {
      attributes += ` ${key.slice(1)}="${escaped(value as string).replaceAll('"', '&quot;')}"`;
    } else inner += key === '#text' ? escaped(value as string) : writeXml(key, value);
  }
  return `<${name}${attributes}>${inner}</${name}>`;
}

/** A parser would turn a bare carriage return into a line feed. */
const ESCAPES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '\r': '&#13;' };
const escaped = (text: string): string => text.replace(/[&<>\r]/g, (character) => ESCAPES[character]!);
