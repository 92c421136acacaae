const { default: Sequencer } = require('@jest/test-sequencer');

/** Short files that take long. Jest starts with the longest files, and would end on these alone. */
const FIRST =
  /(sabotage|lifecycle|founding|campaign|interruptions|upgrade|gate|package|sagas|harvester|crashes|outages|gce|etcd|clusters|adoption|maintenance)\.test/;

module.exports = class extends Sequencer {
  async sort(tests) {
    return (await super.sort(tests)).sort((one, other) => FIRST.test(other.path) - FIRST.test(one.path));
  }
};
