/** `describe`, unless this machine lacks something that the suite needs. In CI and for the guests, nothing may be missing. */
export function describeUnlessMissing(missing: string | false | undefined, name: string, suite: () => void) {
  if (!missing) return describe(name, suite);
  if (process.env.CI || process.env.TENURE_TEST_GUESTS) {
    return test(name, () => Promise.reject(new Error(`This machine lacks ${missing}.`)));
  }
  process.stderr.write(`Skipping "${name}": it needs ${missing}.\n`);
  return test.skip(name, () => {});
}

/** `npm test` has 20 minutes on two cores. With TENURE_TEST_ALL set, as in CI, the slow tests run too. */
const EVERYTHING = Boolean(process.env.TENURE_TEST_ALL);

/** CI has 45 minutes. Before a release, TENURE_TEST_EXHAUSTIVE adds the variants and long waits that do not fit. */
export const EXHAUSTIVE = Boolean(process.env.TENURE_TEST_EXHAUSTIVE);

/** A test that is skipped unless TENURE_TEST_ALL is set. */
export const long = (declare: jest.It) => (EVERYTHING ? declare : declare.skip);

/** Declares a test that spends over a minute on one wait. It needs {@link EXHAUSTIVE}. */
export function withLongWait(declare: jest.It, name: string, run: () => Promise<unknown>) {
  if (EXHAUSTIVE) declare(name, run);
}

/** A suite that is skipped unless TENURE_TEST_ALL is set. */
export const describeLong: typeof describeUnlessMissing = (missing, name, suite) =>
  EVERYTHING ? describeUnlessMissing(missing, name, suite) : test.skip(name, () => {});

/** Declares a test for each variant of one slow scenario. All but the first need {@link EXHAUSTIVE}. */
export const eachVariant =
  <Case>(declare: jest.It, [first, ...rest]: Case[]) =>
  (name: string, run: (...args: never[]) => Promise<unknown>, timeoutMs?: number) => {
    declare.each(EXHAUSTIVE ? [first!, ...rest] : [first!])(name, run as never, timeoutMs);
  };

/** How often a failure is repeated, to see that nothing piles up. */
export const MANY = EXHAUSTIVE ? 100 : 10;
