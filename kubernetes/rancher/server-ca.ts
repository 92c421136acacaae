// Every RKE2 or k3s server has its cluster's certificate authority before it adds an etcd member, and an agent keeps it
// elsewhere. So these files say whether a host is a server, and of which cluster.

/** A server with a `data-dir` of its own still writes its kubeconfig here. */
export const SERVER_CA_FILES = ['rke2', 'k3s'].flatMap((distribution) => [
  `/var/lib/rancher/${distribution}/server/tls/server-ca.crt`,
  `/etc/rancher/${distribution}/${distribution}.yaml`,
]);

const certificatesOf = (pem: string): string[] =>
  [...pem.matchAll(/-----BEGIN CERTIFICATE-----([^-]+)/g)].map(([, body]) => body!.replace(/\s/g, ''));

/** Whether one of those files has this authority. Only its first certificate counts, because clusters can share a root. */
export function hasServerCa(file: string, ca: string): boolean {
  const [, embedded] = /certificate-authority-data: *(\S+)/.exec(file) ?? [];
  const [own] = certificatesOf(embedded ? Buffer.from(embedded, 'base64').toString() : file);
  return own !== undefined && certificatesOf(ca).includes(own);
}
