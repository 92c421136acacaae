import { CONSOLE_PREFIX } from '../../io/sanitize';

/**
 * The first line of a join script under cloud-init. It reports a failure on the console, because platforms keep the
 * console but not a script's exit status.
 */
export const REPORT_FAILURE = `trap 'status=$?; [ $status = 0 ] || printf "\\ntenure: the join ended with status %d\\n" $status' EXIT`;

const REPORT = /tenure: (the join ended with status \d+)/;
const LINES_SEARCHED = 40;
const CAUSE_LENGTH = 400;

/**
 * The patterns are tried in order, from the most specific to the least. kubeadm names each failed check, and then ends
 * with general advice.
 */
const CAUSES = [
  /\[ERROR |level=fatal|"command failed"/,
  /\b(error|fatal|failed|failure|cannot|denied|refused|not found|no such)\b/i,
  /\S/,
];

/** How the join ended, if its script has reported a failure on this console. */
export function reportedFailure(output: string): string | undefined {
  return REPORT.exec(output)?.[1];
}

/** The line of sanitized output that best says why a script has failed. */
export function causeIn(output: string): string | undefined {
  const lines = output.split('\n');
  const report = lines.findIndex((line) => REPORT.test(line));
  // Other processes write to the console too, so only the lines of the process that printed the report count.
  const processOf = (line = ''): string | undefined => CONSOLE_PREFIX.exec(line)![1];
  const own = (
    report < 0 ? lines : lines.slice(0, report).filter((line) => processOf(line) === processOf(lines[report]))
  )
    .map((line) => line.replace(CONSOLE_PREFIX, '').trim())
    .filter((line) => line && !line.startsWith('To see the stack trace'))
    .slice(-LINES_SEARCHED);
  return CAUSES.map((pattern) => own.findLast((line) => pattern.test(line)))
    .find(Boolean)
    ?.slice(0, CAUSE_LENGTH);
}
