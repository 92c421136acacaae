/** `describe`, unless this machine lacks something that the suite needs. In CI nothing may be missing. */
export function describeUnlessMissing(missing: string | false | undefined, name: string, suite: () => void) {
  if (!missing) return describe(name, suite);
  if (process.env.CI) return test(name, () => Promise.reject(new Error(`CI lacks ${missing}.`)));
  process.stderr.write(`Skipping "${name}": it needs ${missing}.\n`);
  return test.skip(name, () => {});
}

/** CI has 20 minutes on two cores. With TENURE_TEST_ALL set, the slow repetitions that it leaves out run too. */
const EVERYTHING = Boolean(process.env.TENURE_TEST_ALL);

/** A test that CI leaves out. It is not declared at all, because CI fails on a skipped one. */
export const long = (declare: jest.It) => (EVERYTHING ? declare : () => {});

/** Of variants of one slow scenario, CI runs the first. */
export const variants = <Case>(cases: Case[]) => (EVERYTHING ? cases : cases.slice(0, 1));

/** How often a failure is repeated, to see that nothing piles up. */
export const MANY = EVERYTHING ? 100 : 10;
