import { combined, type Rights } from '../../model/access/grants';
import { matches, trustedClaims } from '../../model/access/oidc';
import { parseConfig } from '../../workers/config';

const CLAIMS = {
  sub: 'repo:corp/fleet:ref:refs/heads/main',
  groups: ['staff', 'blue-team'],
  repository_id: '42',
  'kubernetes.io': { namespace: 'tenure', serviceaccount: { name: 'controller' } },
};

test.each([
  [true, { groups: 'blue-team' }],
  [false, { groups: 'blue' }],
  [true, { groups: ['green', 'staff'] }],
  [false, { groups: 'staff', sub: 'another' }],
  [true, { sub: 'repo:corp/fleet:*' }],
  [false, { sub: 'repo:corp/flee.:*' }],
  [true, { repository_id: 42 }],
  [true, { 'kubernetes.io': { serviceaccount: { name: 'controller' } } }],
  [false, { 'kubernetes.io': '[object Object]' }],
  [false, { missing: 'undefined' }],
  [false, { constructor: 'function*' }],
])('it is %s that the claims match %j', (expected, wanted) => {
  expect(matches(wanted, CLAIMS)).toBe(expected);
});

test.each([false, 'false'])('an address whose email_verified is %j matches nothing', (verified) => {
  const email = 'root@corp.example';
  expect(matches({ email }, trustedClaims({ email, email_verified: verified }))).toBe(false);
});

describe('someone who matches several grants', () => {
  const operator = (scope: object): Rights => ({ role: 'operator', ...scope });

  test('has the clusters of all, each with its quota', () => {
    const quotas = [{ of: 'blue', machines: 5, clusters: ['blue'] }];
    expect(
      combined([operator({ clusters: ['blue'], quotas }), operator({ clusters: ['green'] })]),
    ).toMatchObject({
      clusters: ['blue', 'green'],
      providers: undefined,
      quotas,
    });
  });

  test('never has a higher role in the scope of a lower one', () => {
    const admin: Rights = { role: 'admin', clusters: ['blue'] };
    expect(combined([{ role: 'read-only' }, operator({ clusters: ['green'] }), admin])).toEqual(admin);
  });

  test.each([{ clusters: ['green'], providers: ['aws'] }, { providers: ['aws'] }])(
    'never has a cluster on a provider that no grant gives, with %j',
    (scope) => {
      const first = operator({ clusters: ['blue'], providers: ['lab'] });
      expect(combined([first, operator(scope)])).toEqual(first);
    },
  );
});

describe('the configuration', () => {
  const grants = [{ claims: { groups: 'platform' }, role: 'admin' }];
  const valid = { issuer: 'https://login.example', clientId: 'tenure', grants };

  test('may list workloads alone', async () => {
    const workloads = [{ issuer: 'https://ci.example', audience: 'tenure', grants }];
    expect((await parseConfig({ oidc: { workloads } }, '.')).oidc).toMatchObject({ workloads });
  });

  test.each([
    [{ issuer: 'http://login.example' }, 'oidc.issuer: must be an https URL'],
    [{ clientId: undefined }, 'oidc.clientId: is required'],
    ...[{}, { groups: [] }, { sub: '*' }, { groups: null }, { inner: {} }].map((claims): [object, string] => [
      { grants: [{ claims, role: 'admin' }] },
      'oidc.grants[0].claims: must name at least one claim',
    ]),
    [{ grants: [{ ...grants[0], quota: { machines: -1 } }] }, 'quota.machines: must be at least 0'],
    [{ grants: [{ ...grants[0], cluster: ['blue'] }] }, 'did you mean "clusters"'],
    [{ workloads: [{ issuer: 'https://ci.example', grants }] }, 'oidc.workloads[0].audience: is required'],
  ])('refuses %j', async (change, words) => {
    await expect(parseConfig({ oidc: { ...valid, ...change } }, '.')).rejects.toThrow(words);
  });
});
