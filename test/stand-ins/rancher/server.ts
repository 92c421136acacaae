// How a server of RKE2 or k3s reads its settings, after `pkg/configfilearg` and `pkg/cli/server` in the source of k3s.
import { parse } from 'yaml';

/** The configuration becomes flags, which are put before those of the command line. */
function flagsOf(config: string, commandLine: string[]) {
  const configured = Object.entries(parse(config)).flatMap(([key, value]) =>
    [value].flat().map((each) => `--${key.replace(/\+$/, '')}=${each}`),
  );
  return [...configured, ...commandLine];
}

/** Starts a server, and returns the Node that it registers, whose annotation has its arguments. */
export function startServer(distribution: string, config: string, commandLine: string[] = []) {
  const flags = flagsOf(config, commandLine).map((flag) => /^([^=]*)(?:=(.*))?$/.exec(flag)!.slice(1));
  const valuesOf = (name: string) => flags.filter(([flag]) => flag === name).map(([, value]) => value);
  // The last value of a flag counts.
  if (valuesOf('--cluster-reset').length > 0 && valuesOf('--server').at(-1)) {
    throw new Error('cannot perform cluster-reset while server URL is set');
  }
  const args = ['server', ...flags.flat().filter(Boolean)];
  return {
    metadata: {
      creationTimestamp: '2030-01-01T00:00:00Z',
      labels: Object.fromEntries(valuesOf('--node-label').map((label) => label!.split('='))),
      annotations: { [`${distribution}.io/node-args`]: JSON.stringify(args) },
    },
  };
}
