// A simulated host reads its user data with regular expressions. If they missed a field, its joins would fail in a way
// that the checker takes for one of the world's faults.
import { render } from '../../../kubernetes/join/render';
import { type JoinRequest, taintsOf } from '../../../kubernetes/join/request';
import { kubeadmJoin } from '../../../kubernetes/kubeadm/join';
import { rancherJoin } from '../../../kubernetes/rancher/join';
import { UID_LABEL } from '../../../model/machine/roles';
import { kubeadmRegistration, rancherRegistration, readUserData } from '../world/kubernetes/user-data';

const requestFor = (distribution: string, version: string) =>
  ({
    name: 'web-1',
    uid: 'a1b2',
    roles: ['control-plane', 'etcd'],
    node: {
      labels: { tier: 'no' },
      taints: [{ key: 'example.com/gpu', value: 'yes', effect: 'NoSchedule' }],
      startupTaints: [{ key: 'example.com/starting', effect: 'NoExecute' }],
      kubeletArgs: { 'eviction-hard': `it's "quoted" \\ ` },
    },
    cluster: { distribution, kubeconfig: { secret: 'any' } },
    address: 'prod.example:6443',
    ca: '',
    version,
    token: 'abcdef.0123456789abcdef',
  }) as unknown as JoinRequest;

describe.each([
  ['kubeadm', 'v1.33.4', kubeadmJoin, kubeadmRegistration],
  ['kubeadm', 'v1.30.9', kubeadmJoin, kubeadmRegistration],
  ['rke2', 'v1.33.4+rke2r1', rancherJoin, rancherRegistration],
  ['k3s', 'v1.33.4+k3s1', rancherJoin, rancherRegistration],
] as const)('a simulated host of %s %s', (distribution, version, joinFor, registrationIn) => {
  const request = requestFor(distribution, version);

  test.each(['cloud-init', 'script'] as const)(
    'finds the files and the script in the form %s',
    async (form) => {
      const join = await joinFor(request);

      const { files, script } = readUserData(render(form, "#!/bin/sh\necho 'mine'", join)!);

      expect([...files]).toEqual(join.files.map(({ path, content }) => [path, content]));
      expect(script).toContain(join.script);
    },
  );

  test("registers with the machine's name, labels and taints", async () => {
    const { files } = await joinFor(request);

    expect(registrationIn(files[0]!.content)).toEqual({
      ...(distribution === 'kubeadm' && { asksForCertificate: false }),
      nodeName: 'web-1',
      labels: { tier: 'no', [UID_LABEL]: 'a1b2' },
      taints: taintsOf(request),
    });
  });
});
