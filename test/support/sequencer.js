const { default: Sequencer } = require('@jest/test-sequencer');

/** Short files that take long. With no earlier run to go by, Jest starts with the longest files, and would end on these. */
const SLOW =
  /(lifecycle|founding|campaign|sabotage|upgrade|package|crashes|keys|etcd|restores|gce|ec2|harvester|kubevirt|libvirt-contract|known-faults|replay|simulation)\.test/;

module.exports = class extends Sequencer {
  async sort(tests) {
    return (await super.sort(tests)).sort((one, other) => SLOW.test(other.path) - SLOW.test(one.path));
  }
};
