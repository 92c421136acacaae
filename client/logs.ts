/**
 * The lines of a log's end that come after those that were seen before. Both are windows on the same log: the newer may
 * have lost lines at its start, and the lines that a failed create keeps may end before the older does.
 */
export function unseenLines(seen: string[], now: string[]): string[] {
  for (let start = 0; start < seen.length; start++) {
    const shared = seen.slice(start, start + now.length);
    if (shared.every((line, index) => line === now[index])) return now.slice(shared.length);
  }
  return now;
}
