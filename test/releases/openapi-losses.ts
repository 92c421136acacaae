import type { Json } from '../support/kubernetes';

const PROSE = ['description', 'summary', 'title'];
const LIMITS = [
  'enum',
  'const',
  'pattern',
  'format',
  'minimum',
  'maximum',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
  'required',
];

/** All that a program which was written against the old description would miss in the new one. */
export function losses(old: Json, now: Json, at = '', inRequest = false): string[] {
  if (now === undefined) return [`${at} is gone`];
  if (typeof old !== 'object' || old === null) return old === now ? [] : [`${at} was ${old}, and is ${now}`];
  if (Array.isArray(old)) {
    return old.flatMap((each) =>
      now.some((other: Json) => losses(each, other, at, inRequest).length === 0)
        ? []
        : `${at} has lost ${each.name ?? JSON.stringify(each)}`,
    );
  }

  // Under `properties`, a key is a field's name and no keyword.
  const keywords = !at.endsWith('/properties');
  const lost = Object.keys(old).flatMap((key) => {
    const [before, after, path] = [old[key], now[key], `${at}/${key}`];
    if (keywords && PROSE.includes(key)) return [];
    if (keywords && inRequest && LIMITS.includes(key)) {
      if (after === undefined) return [];
      if (key === 'required') {
        return before === true ? [] : losses(after, before, `${path}, which the old one lacks,`);
      }
      if (/^m(in|ax)/.test(key)) {
        return (key.startsWith('min') ? after <= before : after >= before) ? [] : `${path} is narrower`;
      }
    }
    // A shared schema has a second form for requests, whose name ends in "Input".
    return losses(before, after, path, inRequest || /^(requestBody|parameters|[A-Z]\w*Input)$/.test(key));
  });
  const added = keywords && inRequest ? LIMITS.filter((key) => now[key] && !(key in old)) : [];
  const demanded = (now.parameters ?? []).filter(
    ({ name, required }: Json) => required && !old.parameters?.some((each: Json) => each.name === name),
  );
  return [
    ...lost,
    ...added.map((key) => `${at}/${key} is new`),
    ...demanded.map(({ name }: Json) => `${at} now needs ${name}`),
  ];
}
