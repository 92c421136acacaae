/** A service that has crashed this often during a join will not recover, and systemd would start it again for ever. */
const MOST_RESTARTS = 3;

/**
 * Shell lines that wait while a condition holds. If the unit keeps crashing meanwhile, they run `onCrash`, print what
 * the unit has logged, and fail. Its count of restarts must have been set to zero with {@link forgetCrashes}.
 */
export function waitWhile(condition: string, unit: string, onCrash: string[] = []): string[] {
  return [
    `while ${condition}; do`,
    `  if [ "$(systemctl show --property NRestarts --value ${unit})" -ge ${MOST_RESTARTS} ] 2>/dev/null; then`,
    ...[...onCrash, `echo 'The service ${unit} keeps crashing.'`, printJournal(unit), 'exit 1'].map(
      (line) => `    ${line}`,
    ),
    '  fi',
    '  sleep 2',
    'done',
  ];
}

/**
 * Resets the unit's count of restarts. The image may have started it at boot, where it crashes because it has no
 * configuration yet.
 */
export function forgetCrashes(unit: string): string[] {
  return [`systemctl stop ${unit} 2>/dev/null || true`, `systemctl reset-failed ${unit} 2>/dev/null || true`];
}

/** Prints only the unit's own lines, because systemd's lines about a crash do not give its cause. */
function printJournal(unit: string): string {
  return `journalctl --boot --no-pager --output cat --lines 15 _SYSTEMD_UNIT=${unit}.service || true`;
}
