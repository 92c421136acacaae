import { quote } from '../../io/shell';
import { asksForServingCertificate, type JoinRequest } from '../join/request';

/**
 * A kubelet that asks for a serving certificate makes none of its own, and accepts no connection until its request is
 * approved, which may be never. These shell lines leave a self-signed one where it looks last. That names no Node, so the
 * kubelet still asks at once. On a host that cannot make one, or whose own files name one, they keep the kubelet from asking.
 */
export function interimCertificate(request: JoinRequest, configFile: string): string[] {
  if (!asksForServingCertificate(request)) return [];
  const folder = String(request.node?.kubeletArgs?.['cert-dir'] ?? '/var/lib/kubelet/pki');
  const [cert, key] = ['crt', 'key'].map((ending) => quote(`${folder}/kubelet-server.${ending}`));
  const options = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 3650 -subj /CN=kubelet';
  return [
    `mkdir -p ${quote(folder)}`,
    ...ownSettingsOf(request).map((files) => `! grep -qs '^[^#]*tlsCertFile' ${files} &&`),
    `(umask 077; openssl req -x509 ${options} -keyout ${key} -out ${cert}) >/dev/null 2>&1 ||`,
    // The value is on the flag's line in v1beta3, and on the next in v1beta4.
    `  sed -i '/rotate-server-certificates/{/"true"/!n;s/"true"/"false"/;}' ${quote(configFile)}`,
  ];
}

/** Shell patterns for the files on the host that are laid over the cluster's KubeletConfiguration. */
function ownSettingsOf({ node }: JoinRequest): string[] {
  const patches = (node?.joinConfig?.patches as { directory?: string } | undefined)?.directory;
  const dropIns = node?.kubeletArgs?.['config-dir'];
  return [
    ...(patches ? [`${quote(String(patches))}/kubeletconfiguration*`] : []),
    ...(dropIns ? [`${quote(String(dropIns))}/*.conf`] : []),
  ];
}
