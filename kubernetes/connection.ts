import memoizeOne from 'memoize-one';
import type { Secrets } from '../io/secrets';
import type { Credential } from '../model/fields';
import { KubeApi } from './api';
import { parseKubeconfig } from './kubeconfig';

/** Gives the same API for as long as the kubeconfig is the same. That is read each time, so that a rotated one counts at once. */
export function connectionTo(kubeconfig: Credential, secrets: Secrets): () => Promise<KubeApi> {
  const open = memoizeOne(
    (text: string) => new KubeApi(parseKubeconfig(text, kubeconfig, secrets.kubeconfigPlugins)),
  );
  return async () => open(await secrets.text(kubeconfig));
}
