const { existsSync, statfsSync } = require('node:fs');

// Temporal and etcd sync every write, which costs nothing in memory.
const memory = existsSync('/dev/shm') && statfsSync('/dev/shm');
if (memory && memory.bavail * memory.bsize > 4 * 2 ** 30) process.env.TENURE_TEST_DATA ??= '/dev/shm';

module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' }, module: { type: 'commonjs' } }] },
  globalSetup: '<rootDir>/test/support/programs.ts',
  // Most tests wait for real servers, not for a processor.
  maxWorkers: 3,
  testSequencer: '<rootDir>/test/support/sequencer.js',
  maxConcurrency: 6,
  testTimeout: 120_000,
};
