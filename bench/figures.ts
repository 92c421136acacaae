export interface Figure {
  name: string;
  value: number;
  unit: string;
  /** The most that it may be. */
  target?: number;
}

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

export function report({ name, value, unit, target }: Figure): void {
  const shown = (amount: number): string =>
    `${amount >= 10 || Number.isInteger(amount) ? Math.round(amount) : amount.toFixed(2)} ${unit}`;
  const verdict = target === undefined ? '' : `${value <= target ? 'within' : 'MISSED'} ${shown(target)}`;
  console.log(`${name.padEnd(72)} ${shown(value).padStart(12)}   ${verdict}`.trimEnd());
}
