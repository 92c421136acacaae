module.exports = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' }, module: { type: 'commonjs' } }] },
  globalSetup: '<rootDir>/test/support/programs.ts',
  // Most tests wait for real servers, not for a processor.
  maxWorkers: 2,
  maxConcurrency: 4,
  testTimeout: 120_000,
};
