// The script that upgrades a host where it stands.
import { quote } from '../io/shell';
import { withVersionIn } from '../model/cluster/managed/version';
import type { HostUpgrade } from './distribution';
import { distributionOf } from './distributions';

/** It records its current stage in the file `./stage`, as a join does. */
export function upgradeScript(upgrade: HostUpgrade): string {
  const { cluster, install, version, onlyRenews } = upgrade;
  const distribution = distributionOf(cluster);
  const stages: [name: string, lines: string[]][] = onlyRenews
    ? [['the renewal', distribution.renewHost(upgrade)]]
    : [
        ['the install command', [`sh -ec ${quote(withVersionIn(install, version))}`]],
        [`the upgrade by ${cluster.distribution}`, distribution.upgradeHost(upgrade)],
      ];
  const body = stages.flatMap(([name, lines]) => [
    `echo ${quote(name)} > stage`,
    `echo ${quote(`Running ${name}, for ${version}.`)}`,
    ...lines,
  ]);
  return ['#!/bin/sh', 'set -eu', ...body, ''].join('\n');
}
