import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import which from 'which';
import { libvirt } from '../../providers/libvirt';
import { domainXml, NEVER_STARTED_NAMESPACE } from '../../providers/libvirt/domain';
import { Hypervisor, LIBVIRT_MISSING } from '../support/hypervisor';
import { describeLong } from '../support/needs';
import { eventually } from '../support/waiting';
import { openProvider, providerContract } from './contract';

const FIELDS = { image: 'ipxe.iso', cpu: 1, memory: '128Mi' };

describeLong(LIBVIRT_MISSING, 'the libvirt provider', () => {
  let hypervisor: Hypervisor;
  beforeAll(async () => void (hypervisor = await Hypervisor.start()));
  afterAll(() => hypervisor.stop());

  const open = (settings: object = {}) =>
    openProvider({ dir: hypervisor.root, settings: { type: 'libvirt', uri: hypervisor.uri, ...settings } });
  const request = (name: string, fields: object = {}) => ({
    uid: randomUUID(),
    name,
    labels: {},
    fields: libvirt.instance.parse({ ...FIELDS, image: 'blank.qcow2', ...fields }),
  });
  const fileOf = (name: string, suffix: string) =>
    join(
      hypervisor.root,
      hypervisor.traces(name).find((path) => path.endsWith(suffix))!,
    );
  const onSeed = (name: string, file: string) =>
    execFileSync(
      'sh',
      [
        '-c',
        'xorriso -osirrox on -indev "$1" -concat append - "$2" 2>/dev/null',
        'sh',
        fileOf(name, '.seed.iso'),
        file,
      ],
      {
        encoding: 'utf8',
      },
    );

  providerContract(
    () => ({
      dir: hypervisor.root,
      settings: { type: 'libvirt', uri: hypervisor.uri },
      fields: FIELDS,
      async received({ id, name }) {
        const xml = await hypervisor.virsh(`metadata ${id} urn:tenure:machine`);
        const labels = execFileSync('xmllint', ['--xpath', 'string(//labels)', '-'], {
          input: xml,
          encoding: 'utf8',
        });
        return { userData: onSeed(name, '/user-data'), labels: JSON.parse(labels) };
      },
      deleteOutOfBand: async ({ id }) => void (await hypervisor.virsh(`destroy ${id}; undefine ${id}`)),
    }),
    { uniqueNames: true },
  );

  test('works through SSH: every field reaches the domain, and no file of it is left, firmware included', async () => {
    const provider = await open({ uri: hypervisor.sshUri });
    const wanted = request('full', { cpu: 3, memory: '192Mi', diskSize: '7Gi', bridge: 'virbr1', efi: true });
    const id = await provider.create(wanted);
    await provider.start((await provider.get(id, id))!);

    expect(await hypervisor.virsh('dominfo full')).toMatch(
      /State: +running.*CPU\(s\): +3.*Max memory: +196608 KiB.*Autostart: +enable/s,
    );
    expect(await hypervisor.virsh('domiflist full')).toMatch(/bridge +virbr1 +virtio/);
    const disk = JSON.parse(
      String(execFileSync('qemu-img', ['info', '-U', '--output=json', fileOf('full', '.qcow2')])),
    );
    expect(disk).toMatchObject({ 'virtual-size': 7 * 2 ** 30 });
    expect(JSON.parse(onSeed('full', '/meta-data'))).toEqual({ 'instance-id': id, 'local-hostname': 'full' });
    expect(execFileSync('blkid', ['-p', fileOf('full', '.seed.iso')], { encoding: 'utf8' })).toMatch(
      /LABEL="cidata".*TYPE="iso9660"/,
    );
    expect(hypervisor.traces('full')).toContainEqual(expect.stringMatching(/\.vars\.fd$/));
    const instance = (await provider.get(id, id))!;
    await eventually(async () => expect(await provider.log!(instance)).toContain('BdsDxe'));

    // virtlogd does this to a log that has grown large.
    hypervisor.set(`${hypervisor.traces('full').find((path) => path.endsWith('.log'))}.0`, 'older lines');
    await provider.destroy(instance);
    expect(hypervisor.traces('full')).toEqual([]);
    expect(await hypervisor.virsh('vol-list default')).toMatch(/blank\.qcow2/);
  });

  test('a domain that was switched off can be switched on again', async () => {
    const provider = await open();
    const id = await provider.create(request('switched'));
    const look = async () => (await provider.get(id, id))!;
    await provider.start(await look());
    await hypervisor.virsh('destroy switched');
    expect(await look()).toMatchObject({ state: 'stopped', poweredOff: true });
    await provider.powerOn!(await look());
    expect((await look()).state).toBe('running');
    await hypervisor.virsh('destroy switched');
  });

  test('a domain that is off shows its static address, also one of an earlier release', async () => {
    const provider = await open();
    const fixed = await provider.create({
      ...request('fixed'),
      staticAddress: { address: '10.0.0.12', prefix: 24 },
    });
    const dynamic = await provider.create(request('dynamic'));
    for (const [id, staticAddress] of [
      [fixed, '10.0.0.12'],
      [dynamic, null],
    ] as const) {
      expect(await provider.get(id, id)).toMatchObject({ addresses: [], staticAddress });
      const xml = await hypervisor.virsh(`dumpxml ${id}`);
      hypervisor.set('/srv/earlier.xml', xml.replace(/<tenure:address>.*<\/tenure:address>/, ''));
      await hypervisor.virsh(`define ${hypervisor.root}/srv/earlier.xml`);
      expect((await provider.get(id, id))!.staticAddress).toBeUndefined();
      expect(await provider.discover!(id)).toMatchObject([{ staticAddress }]);
    }
  });

  test("a domain is valid by libvirt's own schema, also with KVM and on Arm", () => {
    for (const capabilities of [
      { type: 'kvm', arch: 'x86_64' },
      { type: 'kvm', arch: 'aarch64' },
      { type: 'qemu', arch: 'aarch64' },
    ]) {
      const paths = { disk: '/a', seed: '/b', firmware: '/c', console: '/d' };
      const xml = domainXml(request('any'), {
        installation: 'i',
        pool: 'p',
        attachment: { network: 'n' },
        capabilities,
        paths,
      });
      execFileSync('xmllint', ['--noout', '--relaxng', '/usr/share/libvirt/schemas/domain.rng', '-'], {
        input: xml,
        stdio: 'pipe',
      });
      expect([
        xml.includes(`<domain type="${capabilities.type}">`),
        xml.includes('host-passthrough'),
      ]).toEqual([true, capabilities.type === 'kvm']);
    }
  });

  describe('on a hypervisor that reports KVM', () => {
    const { PATH } = process.env;
    afterEach(() => void (process.env.PATH = PATH));

    /** No test may use KVM, so the real virsh's replies are edited to what such a hypervisor says. No domain is started. */
    function reporting(state = 'shut off (unknown)') {
      const edits = `s|<domain>qemu<|<domain>kvm<|; s|<domain type='qemu'|<domain type='kvm'|; s|shut off (unknown)|${state}|`;
      const folder = mkdtempSync(join(hypervisor.root, 'srv/virsh-'));
      const script = `#!/bin/sh\n${which.sync('virsh', { path: PATH })} "$@" | sed "${edits}"\n`;
      writeFileSync(join(folder, 'virsh'), script, { mode: 0o755 });
      process.env.PATH = `${folder}:${PATH}`;
    }

    async function startedAndThen(name: string, state: string) {
      const provider = await open();
      const id = await provider.create(request(name));
      await hypervisor.virsh(`metadata ${id} --uri ${NEVER_STARTED_NAMESPACE} --remove --config`);
      reporting(state);
      return { provider, instance: (await provider.get(id, id))! };
    }

    test('the setting emulation does without it', async () => {
      reporting();
      expect(await (await open()).diagnose!()).toMatch(/^KVM/);
      const provider = await open({ emulation: true });
      expect(await provider.diagnose!()).toMatch(/^emulation is on/);
      await provider.create(request('emulated'));
      process.env.PATH = PATH;
      expect(await hypervisor.virsh('dumpxml emulated')).toMatch(/<domain type='qemu'.*Nehalem/s);
    });

    test.each([
      ['entry', 'paused (unknown)', 'failed', /KVM.*emulation: true/],
      ['full', 'paused (I/O error)', 'stopped', /storage pool/],
      ['user', 'paused (user)', 'stopped', /^paused \(user\)$/],
    ])('the guest paused-%s, which is %s, is %s and names the cause', async (name, state, shared, cause) => {
      const { instance } = await startedAndThen(`paused-${name}`, state);
      expect(instance).toMatchObject({ state: shared, detail: expect.stringMatching(cause) });
    });

    test('a guest that was migrated away keeps its disk', async () => {
      const { provider, instance } = await startedAndThen('moved', 'shut off (migrated)');
      await expect(provider.destroy(instance)).rejects.toThrow(/another hypervisor.*--abandon/);
      expect(hypervisor.traces('moved')).toContainEqual(expect.stringMatching(/\.qcow2$/));
    });
  });

  test("a clone has the machine's tags, and is neither listed nor touched", async () => {
    const provider = await open();
    const id = await provider.create(request('original'));
    const xml = (await hypervisor.virsh('dumpxml original'))
      .replace(/<uuid>.*<\/uuid>/, '')
      .replace('<name>original</name>', '<name>clone</name>')
      .replace(/<disk .*<\/disk>/s, '');
    hypervisor.set('/srv/clone.xml', xml);
    await hypervisor.virsh(`define ${hypervisor.root}/srv/clone.xml`);

    const instances = await provider.list();
    expect(instances).toMatchObject([{ id }]);
    await provider.destroy(instances[0]!);
    expect([await provider.list(), await hypervisor.virsh('domstate clone')]).toEqual([[], 'shut off']);
  });

  test.each([
    [
      'another domain has attached',
      (disk: string) => `attach-disk clone ${disk} vdc --subdriver qcow2 --config`,
      'detach-disk clone vdc --config',
      'the domain clone',
    ],
    [
      'another volume is a copy-on-write layer over',
      (disk: string) =>
        `vol-create-as default layer 20G --format qcow2 --backing-vol ${disk} --backing-vol-format qcow2`,
      'vol-delete layer default',
      'the volume layer',
    ],
  ])("a machine's disk that %s is kept, and named, until that has ended", async (_, use, end, user) => {
    const provider = await open();
    const id = await provider.create(request('rescued'));
    const disk = hypervisor.traces('rescued').find((path) => path.endsWith('.qcow2'))!;
    await hypervisor.virsh(use(disk));

    const instance = (await provider.get(id, id))!;
    await expect(provider.destroy(instance)).rejects.toThrow(`is in use by ${user}`);
    expect([hypervisor.traces('rescued'), (await provider.get(id, id))?.state]).toEqual([
      [disk],
      'leftoverDisk',
    ]);
    await hypervisor.virsh(end);
    await provider.destroy(instance);
    expect(hypervisor.traces('rescued')).toEqual([]);
  });

  test("a machine's disk is no image, whatever its name", async () => {
    const provider = await open();
    const id = await provider.create(request('owned'));
    await hypervisor.virsh(
      'vol-create-as default data.img 1M; attach-disk owned /var/lib/libvirt/images/data.img vdc --config',
    );
    for (const image of ['data.img', basename(fileOf('owned', '.qcow2'))]) {
      await expect(provider.create(request('thief', { image }))).rejects.toThrow('never a source');
    }
    expect(hypervisor.traces('thief')).toEqual([]);
    await provider.destroy((await provider.get(id, id))!);
  });

  const onDisk = (name: string, command: string) =>
    hypervisor.run(
      `qemu-io -c '${command}' ${hypervisor.traces(name).find((path) => path.endsWith('.qcow2'))} 2>&1 || true`,
    );

  test('a disk keeps its content when its image is changed or deleted, unless it is a linked clone', async () => {
    const provider = await open();
    const image = '/var/lib/libvirt/images/changing.img';
    hypervisor.set(image, 'a'.repeat(2 ** 20));
    await provider.create(request('copied', { image: 'changing.img' }));
    hypervisor.set(image, 'b'.repeat(2 ** 20));
    expect(await onDisk('copied', 'read -v 0 4')).toContain('aaaa');

    await provider.create(request('linked', { image: 'changing.img', linkedClone: true }));
    await hypervisor.virsh('vol-delete --pool default changing.img');
    expect(await onDisk('copied', 'read -v 0 4')).toContain('aaaa');
    expect(await onDisk('linked', 'read -v 0 4')).toContain('Could not open backing file');

    await hypervisor.virsh('undefine linked');
    for (const instance of await provider.list()) await provider.destroy(instance);
    expect([...hypervisor.traces('copied'), ...hypervisor.traces('linked')]).toEqual([]);
  });

  test('a copy of an image that was cut short is made again', async () => {
    const provider = await open();
    const wanted = request('halved', { image: 'ipxe.iso' });
    await provider.create(wanted);
    const whole = await onDisk('halved', 'read -v 32769 5');
    await onDisk('halved', 'write -z 0 1M');
    await hypervisor.virsh(
      `undefine halved; vol-delete ${hypervisor.traces('halved').find((path) => path.endsWith('.iso'))}`,
    );
    await provider.create(wanted);
    expect([whole, await onDisk('halved', 'read -v 32769 5')]).toEqual(
      Array(2).fill(expect.stringContaining('CD001')),
    );
  });

  test.each(['get', 'destroy'])(
    'a VM that runs on another hypervisor and has no domain here keeps its disk from the first %s on, also while it is off',
    async (first) => {
      const provider = await open();
      const name = `undefined-${first}`;
      const id = await provider.create(request(name));
      const instance = (await provider.get(id, id))!;
      const disk = hypervisor.traces(name).find((path) => path.endsWith('.qcow2'))!;
      // This is what a migration with --undefinesource leaves on shared storage: a QEMU that libvirt does not know.
      await hypervisor.virsh(`undefine ${name}`);
      const switchOff = await hypervisor.holdOpen(disk);
      const refusal = /another hypervisor.*--abandon/;
      if (first === 'get') expect(await provider.get(id, id)).toMatchObject({ state: 'stopped' });
      else await expect(provider.destroy(instance)).rejects.toThrow(refusal);

      await switchOff();
      await eventually(async () => expect(await onDisk(name, 'length')).toContain('GiB'));
      await expect(provider.destroy(instance)).rejects.toThrow(refusal);
      expect([await provider.list(), hypervisor.traces(name)]).toEqual([
        [expect.objectContaining({ id, state: 'stopped' })],
        expect.arrayContaining([disk]),
      ]);

      await hypervisor.virsh(`vol-delete ${disk.replace(/qcow2$/, 'moved')}`);
      await provider.destroy(instance);
      expect(hypervisor.traces(name)).toEqual([]);
    },
  );

  test('a disk that is full, and has lost its domain, is kept while it is open, and is deleted otherwise', async () => {
    const provider = await open();
    for (const name of ['full-open', 'full-idle']) {
      const id = await provider.create(request(name));
      const disk = hypervisor.traces(name).find((path) => path.endsWith('.qcow2'))!;
      await hypervisor.virsh(`undefine ${name}`);
      await hypervisor.run(`qemu-img create -q -f qcow2 -o preallocation=full ${disk} 4M`);
      await hypervisor.virsh('pool-refresh default');
      if (name === 'full-open') {
        const switchOff = await hypervisor.holdOpen(disk);
        expect(await provider.get(id, id)).toMatchObject({ state: 'stopped' });
        await switchOff();
        await hypervisor.virsh(`vol-delete ${disk.replace(/qcow2$/, 'moved')}`);
      }
      await eventually(async () => provider.destroy((await provider.get(id, id))!));
      expect(hypervisor.traces(name)).toEqual([]);
    }
  });

  test('an image that was only copied into the folder is found, whatever its name', async () => {
    const image = `it's "new" $HOME; destroy.img`;
    hypervisor.set(`/var/lib/libvirt/images/${image}`, '\0'.repeat(2 ** 20));
    const provider = await open();
    const id = await provider.create(request('fresh', { image }));
    await provider.destroy((await provider.get(id, id))!);
    expect([hypervisor.traces('fresh'), hypervisor.get(`/var/lib/libvirt/images/${image}`)?.length]).toEqual([
      [],
      2 ** 20,
    ]);
  });

  test('a libvirtd that cannot be reached, or a pool that is stopped, is an error and never an empty list', async () => {
    const provider = await open();
    const id = await provider.create(request('steady'));
    await hypervisor.virsh('pool-destroy default');
    await expect(provider.list()).rejects.toThrow('not active');
    await hypervisor.virsh('pool-start default');

    await hypervisor.powerOff();
    for (const call of [provider.list(), provider.get(id, id), provider.accountId()].map((each) =>
      each.catch((error) => error),
    )) {
      expect(await call).toMatchObject({ message: expect.stringContaining('Cannot reach libvirt') });
      expect(await call).not.toHaveProperty('reason');
    }
    await hypervisor.powerOn();
    expect(await provider.list()).toMatchObject([{ id, state: 'neverStarted' }]);
  });

  test('an SSH key that is refused fails a create at once', async () => {
    const uri = hypervisor.sshUri.replace('root@', 'guest@').replace('client-key', 'no-key');
    await expect((await open({ uri })).accountId()).rejects.toMatchObject({
      reason: 'ProviderRejected',
      message: expect.stringContaining('Permission denied'),
    });
  });
});
