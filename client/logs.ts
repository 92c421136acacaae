/**
 * Returns the lines of `now` that come after those in `seen`. Both are excerpts from the end of the same log. `now` may
 * have lost lines at its start, and may end earlier than `seen` if it is the excerpt that a failed create kept.
 */
export function unseenLines(seen: string[], now: string[]): string[] {
  for (let start = 0; start < seen.length; start++) {
    const shared = seen.slice(start, start + now.length);
    if (shared.every((line, index) => line === now[index])) return now.slice(shared.length);
  }
  return now;
}
