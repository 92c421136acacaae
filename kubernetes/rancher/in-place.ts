// RKE2 and k3s upgrade a host when they start with a new program. Their units count as started once they are ready.
import { quote } from '../../io/shell';
import { isServer } from '../../model/machine/roles';
import type { HostUpgrade } from '../distribution';
import { defineInstalled, unitOf, WITH_PROGRAMS } from './join';

const restart = (unit: string): string =>
  `systemctl restart ${unit} || { journalctl --unit ${unit} --lines 20 --no-pager; exit 1; }`;

export function upgradeHost({ cluster: { distribution }, roles, version }: HostUpgrade): string[] {
  return [
    defineInstalled(distribution),
    `[ "$(installed)" = ${quote(version)} ] || { echo "error: the host has ${distribution} $(installed), but the machine must run" ${quote(version)}; exit 1; }`,
    'systemctl daemon-reload',
    restart(unitOf(distribution, roles)),
  ];
}

/** The service starts again also if the rotation fails. */
export function renewHost({ cluster: { distribution }, roles }: HostUpgrade): string[] {
  const unit = unitOf(distribution, roles);
  if (!isServer(roles)) return [restart(unit)];
  return [
    `systemctl stop ${unit}`,
    `${WITH_PROGRAMS} ${distribution} certificate rotate && status=0 || status=$?`,
    restart(unit),
    'exit $status',
  ];
}
