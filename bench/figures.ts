import pLimit from 'p-limit';

export interface Figure {
  name: string;
  value: number;
  unit: string;
  /** The most that it may be. */
  target?: number;
  /** The least that it may be. */
  least?: number;
}

/** Runs that are not counted, so that V8 has compiled what is measured. */
export const WARM_UP = 50;

export function median(values: number[]): number {
  return values.toSorted((one, other) => one - other)[Math.floor(values.length / 2)]!;
}

/** Runs a measurement several times, one after another. */
export async function samples(count: number, measure: (index: number) => Promise<number>): Promise<number[]> {
  const values: number[] = [];
  for (let index = 0; index < count; index++) values.push(await measure(index));
  return values;
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** How many times a second the work gets done, with several under way at once. */
export async function perSecond(
  count: number,
  work: (index: number) => Promise<unknown>,
  atOnce = 25,
): Promise<number> {
  const limit = pLimit(atOnce);
  return (
    (count * 1_000) /
    (await timed(() => Promise.all(Array.from({ length: count }, (_, index) => limit(work, index)))))
  );
}

export function report({ name, value, unit, target, least }: Figure): void {
  const shown = (amount: number): string =>
    `${amount >= 10 || Number.isInteger(amount) ? Math.round(amount) : amount.toFixed(2)} ${unit}`;
  const met = value <= (target ?? Infinity) && value >= (least ?? -Infinity);
  const verdict =
    (target ?? least) === undefined ? '' : `${met ? 'meets' : 'MISSES'} ${shown((target ?? least)!)}`;
  console.log(`${name.padEnd(72)} ${shown(value).padStart(12)}   ${verdict}`.trimEnd());
}
