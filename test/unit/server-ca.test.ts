import { hasServerCa } from '../../kubernetes/rancher/server-ca';

const pem = (...bodies: string[]) =>
  bodies.map((body) => `-----BEGIN CERTIFICATE-----\n${body}\n-----END CERTIFICATE-----\n`).join('');
const kubeconfig = (ca: string) =>
  `clusters:\n- cluster:\n    certificate-authority-data: ${btoa(ca)}\n    server: https://127.0.0.1:6443\n`;

test.each([
  ['its own authority', pem('b3du'), pem('b3du'), true],
  ['its own authority with other line breaks', pem('b3\ndu'), pem('b3du').replaceAll('\n', '\r\n'), true],
  ['its own authority in a bundle', pem('b3du', 'cm9vdA=='), pem('b3RoZXI=', 'b3du'), true],
  ['the authority of its kubeconfig', kubeconfig(pem('b3du')), pem('b3du'), true],
  ['another authority', kubeconfig(pem('b3du')), pem('b3RoZXI='), false],
  ['another authority under the same root', pem('b3du', 'cm9vdA=='), pem('b3RoZXI=', 'cm9vdA=='), false],
  ['a cluster without one, by a file without one', '', '', false],
])('whether a server belongs to %s', (_, file, ca, expected) => {
  expect(hasServerCa(file, ca)).toBe(expected);
});
