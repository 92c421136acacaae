import { createHmac, createPublicKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Tenure } from '../../client';
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { Dashboard } from '../support/dashboard';
import { CLIENT, encoded, IdentityProvider, newSigningKey } from '../support/identity-provider';
import type { Installation } from '../support/installation';
import { Kubernetes } from '../support/kubernetes';
import { describeUnlessMissing, exhaustive } from '../support/needs';
import { poolManifest } from '../support/pools';
import { eventually, until } from '../support/waiting';
import { oneSettings, onOne, withOpenNebula } from '../support/with-opennebula';

const JOB = { aud: 'tenure-of-the-tests', sub: 'repo:corp/fleet:ref:refs/heads/main' };

describeUnlessMissing(CHROMIUM_MISSING, 'single sign-on', () => {
  const newPage = withBrowser();
  let world: Awaited<ReturnType<typeof withOpenNebula>>;
  let site: Installation;
  let provider: IdentityProvider;

  function configure(more: object = {}) {
    const oidc = {
      issuer: provider.url,
      clientId: CLIENT.id,
      clientSecret: { secret: 'client' },
      grants: [
        { claims: { groups: 'platform' }, role: 'admin' },
        { claims: { groups: 'blue' }, role: 'operator', providers: ['blue'], quota: { machines: 2 } },
      ],
      workloads: [
        {
          issuer: provider.url,
          audience: JOB.aud,
          name: 'ci',
          grants: [
            { claims: { sub: 'repo:corp/fleet:*' }, role: 'admin' },
            { claims: { sub: 'both' }, role: 'admin', providers: ['blue'], quota: { machines: 0 } },
            { claims: { sub: 'both' }, role: 'admin', providers: ['green'], quota: { machines: 1 } },
          ],
        },
      ],
      ...more,
    };
    site.configure({ blue: oneSettings(world.one), green: oneSettings(world.one) }, undefined, undefined, {
      oidc,
    });
  }

  beforeAll(async () => {
    // The provider warns that its pages and its store are only for development.
    for (const level of ['warn', 'info'] as const) jest.spyOn(console, level).mockImplementation();
    ({ site } = world = await withOpenNebula());
    provider = await IdentityProvider.start(site.url);
    site.write('secrets/client', `${CLIENT.secret}\n`);
    configure();
    await site.start();
    for (const team of ['blue', 'green']) {
      await site.tenure.pools.put(
        poolManifest(`of-${team}`, { replicas: 0, template: onOne({ provider: team }) }),
      );
    }
  });
  afterAll(() => Promise.all([world.close(), provider.close()]));

  const as = (token: string) => new Tenure({ url: site.url, token });
  const refusal = (status: number, words: string) => ({ status, message: expect.stringContaining(words) });
  /** A person's own computer, which has no token of Tenure's. */
  const computerOf = (person: string) => (line: string) =>
    site.spawn(line.split(' '), { env: { PATH: process.env.PATH, HOME: join(site.dir, person) }, cwd: '/' });
  const sessionOf = (person: string) =>
    JSON.parse(readFileSync(join(site.dir, person, '.config/tenure/contexts/work.json'), 'utf8')).session;

  async function login(person: string, groups: string[], how = '--browser --port 0') {
    provider.people.set(person, groups);
    const command = await computerOf(person)(`login ${site.url} --context work ${how}`).printed(/http\S+\s/);
    const page = await newPage();
    await page.goto(/http\S+/.exec(command.stderr)![0]);
    if (how === '--device') await page.getByRole('button', { name: 'Continue' }).click();
    await provider.signIn(page, person);
    return command.ended.finally(() => page.context().close());
  }

  async function openDashboard(person: string, groups: string[], view = '') {
    provider.people.set(person, groups);
    const tab = new Dashboard(await newPage(), site);
    await tab.page.goto(`${site.url}/${view}`);
    await tab.press(`Sign in with ${new URL(provider.url).host}`);
    await provider.signIn(tab.page, person);
    return tab;
  }

  test("a person in a group signs in, scales a pool of theirs within their quota, and sees nobody else's", async () => {
    const tab = await openDashboard('bea', ['staff', 'blue'], '?show=pool&pool=of-blue');
    await tab.shows('bea@corp.example (operator)');
    expect(tab.page.url()).toBe(`${site.url}/?show=pool&pool=of-blue`);
    const kept = async () =>
      JSON.parse((await tab.page.evaluate(() => localStorage.getItem('tenure-session')))!);
    const due = { ...(await kept()), renewAt: 0 };
    await tab.page.evaluate((text) => localStorage.setItem('tenure-session', text), JSON.stringify(due));
    const scaleTo = async (replicas: string) => {
      await tab.dialog.getByRole('spinbutton').fill(replicas);
      await tab.dialog.getByRole('button', { name: /^Scale/ }).click();
    };
    await tab.press('Scale…');
    await scaleTo('3');
    await tab.refuses('is 2 machines, and 0 are in use');
    await scaleTo('1');
    await tab.shows('1 of 2 machines');
    expect((await site.tenure.pools.get('of-blue')).spec.replicas).toBe(1);
    await tab.follow('Tenure');
    await tab.shows('of-blue', 'Pools');
    expect(await tab.page.content()).not.toContain('green');
    await tab.expectReadable();

    const { token } = await kept();
    expect(token).not.toBe(due.token);
    await expect(as(token).pools.scale('of-green', 1)).rejects.toMatchObject({ status: 404 });
    await tab.press('Sign out');
    await eventually(() =>
      expect(as(token).caller()).rejects.toMatchObject(refusal(401, 'session has ended')),
    );
    await eventually(async () => {
      const { items } = await site.tenure.events({ by: 'bea@corp.example', outcome: 'accepted' });
      expect(items.map(({ action }) => action)).toEqual(['sign-in', 'scale', 'sign-out']);
    });
    await tab.page.context().close();
  });

  test('whoever matches no grant is told so, and is named in the audit trail', async () => {
    const tab = await openDashboard('nell', ['staff']);
    await tab.shows('You are signed in as nell@corp.example, and no grant');
    await tab.page.context().close();
    await eventually(async () =>
      expect((await site.tenure.events({ by: 'nell@corp.example' })).items).toMatchObject([{ status: 403 }]),
    );
  });

  test('tenure login works with a device code, and tenure logout ends the session for every copy', async () => {
    const tenure = computerOf('dev');
    expect(await login('dev', ['blue'], '--device')).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('as dev@corp.example (operator)'),
    });
    expect(JSON.parse((await tenure('whoami -o json').ended).stdout)).toMatchObject({
      installation: { context: 'work', url: site.url },
      providers: ['blue'],
      quotas: [{ machines: 2, used: expect.any(Number) }],
    });
    expect((await tenure('get pools -o name').ended).stdout).toBe('pool/of-blue\n');

    const { token, renewal } = sessionOf('dev');
    expect((await tenure('logout').ended).status).toBe(0);
    expect(sessionOf('dev')).toBeUndefined();
    await expect(as(token).caller()).rejects.toMatchObject(refusal(401, 'session has ended'));
    expect((await site.request('POST', '/oidc/renew', { renewal })).status).toBe(401);
    expect(provider.paths).toContain('/token/revocation');
    expect(await site.everythingRecorded()).not.toMatch(new RegExp(`${CLIENT.secret}|tenure_session_`));
  });

  test('a session is renewed by commands that run at once, follows the groups, and ends with the account', async () => {
    const tenure = computerOf('pat');
    provider.identityTokenSeconds = 6;
    expect((await login('pat', ['platform'])).stdout).toContain('(admin)');
    const expired = async () => {
      const { token } = sessionOf('pat');
      await eventually(() => expect(as(token).caller()).rejects.toMatchObject({ status: 401 }));
    };
    // An open stream ends with its token.
    const stream = await site.request('GET', '/v1/events', undefined, {
      authorization: `Bearer ${sessionOf('pat').token}`,
    });
    await stream.text();

    provider.people.set('pat', ['blue']);
    await expired();
    const answers = await Promise.all([1, 2].map(() => tenure('get pools -o name').ended));
    expect(answers).toMatchObject([{ stdout: 'pool/of-blue\n' }, { stdout: 'pool/of-blue\n' }]);

    provider.people.delete('pat');
    await expired();
    expect(await tenure('whoami').ended).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/identity provider has refused.*\n.*tenure login --context work/),
    });
    provider.identityTokenSeconds = 3_600;
  });

  test('a job uses the identity token that it has, and the grants for people are not for it', async () => {
    const env = { TENURE_URL: site.url, TENURE_TOKEN_FILE: site.write('job/token', provider.tokenFor(JOB)) };
    expect((await site.spawn(['rollout', 'pause', 'of-green'], { env }).ended).status).toBe(0);
    expect((await site.tenure.pools.get('of-green')).status.lastChange!.by).toBe(`ci:${JOB.sub}`);
    const ofAFork = provider.tokenFor({
      ...JOB,
      sub: 'repo:other/fleet:ref:refs/heads/main',
      groups: ['platform'],
    });
    await expect(as(ofAFork).caller()).rejects.toMatchObject(refusal(403, 'no grant'));
  });

  test('two grants give no way past their quotas, by a pool on both providers or by an undo', async () => {
    const { pools } = as(provider.tokenFor({ ...JOB, sub: 'both' }));
    const on = (team: string, replicas: number, more = {}) =>
      poolManifest('moving', { replicas, template: onOne({ provider: team }), ...more });
    const zones = [{ name: 'a' }, { name: 'b', provider: 'green' }];
    await expect(pools.put(on('blue', 9, { zones }))).rejects.toMatchObject(refusal(403, 'cannot count'));
    await pools.put(on('blue', 0));
    await pools.put(on('green', 1));
    await expect(pools.undo('moving')).rejects.toMatchObject(refusal(403, 'is 0 machines'));
    await pools.delete('moving');
  });

  const admin = { groups: ['platform'] };
  const payloadOf = (token: string) => token.split('.')[1];
  test.each<[string, () => string, string]>([
    ['has expired', () => provider.tokenFor({ ...admin, exp: Date.now() / 1_000 - 1 }), 'has expired'],
    ['never expires', () => provider.tokenFor({ ...admin, exp: undefined }), 'no valid exp'],
    [
      'is not valid yet',
      () => provider.tokenFor({ ...admin, nbf: Date.now() / 1_000 + 600 }),
      'no valid nbf',
    ],
    [
      'is unsigned',
      () => `${encoded({ alg: 'none' })}.${payloadOf(provider.tokenFor(admin))}.`,
      'not signed',
    ],
    [
      'has a key that is not the issuer’s',
      () => provider.tokenFor(admin, { ...newSigningKey(), kid: provider.keys[0]!.kid }),
      'not signed',
    ],
    [
      'is signed with the public key as a secret',
      () => {
        const { kid, key } = provider.keys[0]!;
        const text = `${encoded({ alg: 'HS256', kid })}.${payloadOf(provider.tokenFor(admin))}`;
        const secret = createPublicKey(key).export({ type: 'spki', format: 'pem' });
        return `${text}.${createHmac('sha256', secret).update(text).digest('base64url')}`;
      },
      'not signed',
    ],
    ['is for another audience', () => provider.tokenFor({ ...admin, aud: 'wiki' }), 'another audience'],
    [
      'is from another issuer',
      () => provider.tokenFor({ ...admin, iss: `${provider.url}/other` }),
      'does not list',
    ],
    ['only looks like a session', () => `tenure_session_${provider.tokenFor(admin)}`, 'session has ended'],
  ])('a token that %s is refused', async (_, token, words) => {
    await expect(as(token()).caller()).rejects.toMatchObject(refusal(401, words));
    expect(provider.paths.filter((path) => path.startsWith('/other'))).toEqual([]);
  });

  test("nobody gets a token's name, or that of an address which is not verified", async () => {
    const nameOf = async (claims: object) =>
      (await as(provider.tokenFor({ ...admin, ...claims })).caller()).name;
    expect(await nameOf({ sub: 'admin' })).toBe('oidc:admin');
    expect(await nameOf({ email: 'bea@corp.example', email_verified: false })).toBe('oidc:somebody');
  });

  test("the issuer's new key counts at once, and its withdrawn one no longer", async () => {
    const old = provider.tokenFor(admin);
    await as(old).caller();
    await provider.useKeys([newSigningKey()]);
    expect(await as(provider.tokenFor(admin)).caller()).toMatchObject({ role: 'admin' });
    await expect(as(old).caller()).rejects.toMatchObject(refusal(401, 'not signed'));
  });

  test('a session ends after sessionLength, however long the provider would renew it', async () => {
    const { digest } = (await site.tenure.installation.get()).configuration!;
    configure({ sessionLength: '3s' });
    await until(async () => (await site.tenure.installation.get()).configuration!.digest !== digest);
    const tab = await openDashboard('sam', ['platform']);
    await tab.shows('The session has ended');
    await tab.page.context().close();
  });

  exhaustive(test)("a pod uses its service account's token, from a real kube-apiserver", async () => {
    const cluster = await Kubernetes.start();
    try {
      const accounts = '/api/v1/namespaces/kube-system/serviceaccounts';
      const tokenFor = async (...audiences: string[]) =>
        (await cluster.create(`${accounts}/tenure/token`, { spec: { audiences } })).status.token;
      const grants = [{ claims: { 'kubernetes.io': { namespace: 'kube-system' } }, role: 'operator' }];
      const hub = { name: 'hub', issuer: cluster.server, audience: 'tenure', grants };
      const own = await tokenFor();
      const [ca, token] = [{ file: cluster.ca.certFile }, { file: site.write('own-token', own) }];
      const keys = { file: site.write('keys.json', await cluster.kubectl('get --raw /openid/v1/jwks')) };
      configure({
        workloads: [
          { ...hub, ca, token },
          { ...hub, audience: 'offline', keys },
        ],
      });
      const name = 'hub:system:serviceaccount:kube-system:tenure';
      for (const pod of [as(await tokenFor('tenure')), as(await tokenFor('offline'))]) {
        await eventually(async () => expect(await pod.caller()).toMatchObject({ name, role: 'operator' }));
      }
      await expect(as(own).caller()).rejects.toMatchObject(refusal(401, 'another audience'));
    } finally {
      await cluster.stop();
    }
  });

  test('while the issuer is down, Tenure starts, the admin token works, and a sign-in and doctor say why not', async () => {
    provider.isDown = true;
    expect(await as(provider.tokenFor(admin)).caller()).toMatchObject({ role: 'admin' });
    await site.restart();
    expect((await site.tenure.pools.scale('of-blue', 0)).spec.replicas).toBe(0);
    const unreachable = refusal(503, `cannot use the issuer ${provider.url}`);
    await expect(site.tenure.sessions.beginOnDevice()).rejects.toMatchObject(unreachable);
    await expect(as(provider.tokenFor(admin)).caller()).rejects.toMatchObject(unreachable);
    expect((await site.cli('doctor')).stdout).toMatch(/^FAILED +issuer http/m);
    provider.isDown = false;
    expect(await as(provider.tokenFor(admin)).caller()).toMatchObject({ role: 'admin' });
  });
});
