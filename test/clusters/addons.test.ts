import { execFileSync } from 'node:child_process';
import { applyAddons } from '../../kubernetes/managed/addons';
import { KUBERNETES_MISSING, kubernetesProgram } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';

const thing = (spec: string) => `apiVersion: v1\nkind: Thing\nmetadata: { name: a }\nspec:\n${spec}\n`;

/** The JSON that Tenure sends to the cluster for an add-on of one object. */
async function sent(text: string) {
  const apply = jest.fn();
  const find = async () => ({ resources: [{ kind: 'Thing', name: 'things' }] });
  await applyAddons({ apply, find } as never, { files: [{ secret: 'a.yaml', text }], digest: '' });
  return apply.mock.calls[0][1] as string;
}

describeUnlessMissing(KUBERNETES_MISSING, 'an add-on', () => {
  const byKubectl = (input: string) =>
    execFileSync(kubernetesProgram('kubectl'), 'annotate --local -f - absent- -o json'.split(' '), {
      input,
      encoding: 'utf8',
      env: { KUBECONFIG: '/dev/null' },
    });

  const SCALARS =
    `. .. ._ .e1 e1 E2 1e 1e3 1E-2 1e63402 -1e999 .5 +.5 -. 1. 1.10 1.2.3 .5e1 _1 1_000 1_ 0_7 1_0.5 + +1 -0x1F
    0 00 0644 08 0o17 0O17 0b11 -0b11 0b2 0x 0x_1F 0X1f 0xFFFFFFFFFFFFFFFFF 22:22 1:30.5 2030-01-01 2030-01-01T00:00:00Z
    y Y n N yes No ON oFF tRUE True ~ null NULL nULL = nan inf Infinity .Nan 100m 1Gi 1e3Mi`.split(/\s+/);

  test.each([
    ['values', SCALARS.map((scalar, index) => `  k${index} ${scalar}: ${scalar}`).join('\n')],
    [
      'keys',
      ['e1', 'E2', '.', '..', '1e63402', '0644', 'on', '1.5'].map((key) => `  ${key}: "${key}"`).join('\n'),
    ],
    ['tags', '  a: !!str 1\n  b: !!int "0x10"\n  c: !!float 1\n  d: !!binary aGk=\n  e: !!bool "yes"\n  f:'],
    [
      'merges',
      '  a: &a { x: 1 }\n  b: &b { x: 2, z: 2 }\n  c: { x: 0, <<: *a }\n  d: { <<: *a, x: 0 }\n  e: { <<: [*a, *b] }\n  f: { x: 1, x: 2 }',
    ],
  ])('has the %s that kubectl reads in it', async (_, spec) => {
    expect(JSON.parse(await sent(thing(spec))).spec).toEqual(JSON.parse(byKubectl(thing(spec))).spec);
  });

  test('keeps every digit of a 64-bit integer', async () => {
    const text = thing('  a: 9223372036854775807\n  b: -9007199254740993');
    expect((await sent(text)).match(/-?\d{9,}/g)).toEqual(byKubectl(text).match(/-?\d{9,}/g));
  });

  test('with a number that JSON cannot hold is refused, naming the line', async () => {
    await expect(sent(thing('  a: .inf'))).rejects.toThrow('line 5');
  });
});
