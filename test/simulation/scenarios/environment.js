const { randomUUID } = require('node:crypto');
const { relative } = require('node:path');
const { constants, createContext } = require('node:vm');
const { TestEnvironment } = require('jest-environment-node');

/** Has a file's hooks and tests run in the simulation, which `sandbox.ts` sets up, one after another. */
module.exports = class extends TestEnvironment {
  constructor(config, context) {
    super(config, context);
    this.context = this.global = plainContextLike(this.global);
    this.moduleMocker = new this.moduleMocker.constructor(this.global);
    const { TENURE_TEST_SEED, TENURE_TEST_EXHAUSTIVE } = process.env;
    this.seed = TENURE_TEST_SEED ?? (TENURE_TEST_EXHAUSTIVE ? randomUUID().slice(0, 8) : '1');
    this.file = relative(config.projectConfig.rootDir, context.testPath);
    // In virtual time, the long waits and all the variants are cheap.
    Object.assign(this.global.process.env, { TENURE_TEST_ALL: '1', TENURE_TEST_EXHAUSTIVE: '1' });
    // The sandbox's own `process` is a copy.
    this.global.simulation = this.simulation = { seed: `${this.seed}/${this.file}`, realProcess: process };
  }

  handleTestEvent({ name, hook, test }, { rootDescribeBlock }) {
    if (name === 'run_start') inTurn(rootDescribeBlock);
    if (name === 'test_start') this.simulation.drawFor(fullNameOf(test));
    if (name === 'hook_start' || name === 'test_fn_start') this.simulate(hook ?? test);
    if (name === 'test_done' && test.errors.length > 0) {
      const hint = `To repeat it: TENURE_TEST_SEED=${this.seed} npm test -- ${this.file}`;
      test.errors.push(Object.assign(new Error(hint), { stack: hint }));
    }
  }

  simulate(entry) {
    const work = (entry.work ??= entry.fn);
    entry.fn = () => this.simulation.run(work);
    // A timeout of its own is meant for real servers.
    entry.timeout = undefined;
  }

  async teardown() {
    this.simulation.end?.();
    await super.teardown();
  }
};

/** Jest's own context leads each use of a global through a proxy, which takes much of a simulation's time. */
function plainContextLike(model) {
  const context = createContext(constants.DONT_CONTEXTIFY);
  // Node warns about any use of its web storages.
  const added = Reflect.ownKeys(model).filter((key) => !(key in context || /^\w+Storage$/.test(String(key))));
  for (const key of [...added, 'ArrayBuffer', 'Uint8Array']) context[key] = model[key];
  for (const key of ['dispose', 'asyncDispose']) context.Symbol[key] ??= model.Symbol[key];
  return Object.assign(context, { global: context });
}

const fullNameOf = ({ name, parent }) => (parent ? `${fullNameOf(parent)}/${name}` : '');

function inTurn(block) {
  if (block.concurrent) block.concurrent = false;
  block.children?.forEach(inTurn);
}
