import { check, errorsOf } from '../model/check';
import { type ClusterSpec, secretsOf } from '../model/cluster';
import type { Host } from '../model/host';
import type { MachineSpec } from '../model/machine';
import { type FieldError, messageOf } from '../model/problem';
import { joinCa } from './bootstrap';
import { userDataFault } from './bootstrap/render';
import { parseKubeconfig } from './kubernetes/kubeconfig';
import { PROVIDER_TYPES, type ProviderSettings } from './providers/types';
import type { Secrets } from './secrets';
import { resolveUserData } from './user-data';

/** Checks what a schema alone cannot: a spec against the configuration and the secrets. */
export class Admission {
  constructor(
    readonly providers: Record<string, ProviderSettings>,
    readonly secrets: Secrets,
  ) {}

  /** The hosts in the configuration, as they are when no machine has them. */
  get hosts(): Host[] {
    return Object.entries(this.providers).flatMap(([provider, settings]) =>
      (PROVIDER_TYPES[settings.type]!.hosts?.(settings) ?? []).map(({ name, address, labels }): Host => ({
        provider,
        name,
        address,
        labels,
        state: 'Free',
        message: '',
      })),
    );
  }

  /** `at` is the spec's path in its document. `name` is the machine's, or the longest that its pool gives. */
  async machine(
    { provider, instance, userData, cluster }: MachineSpec,
    at: string,
    name: string,
  ): Promise<FieldError[]> {
    if (!Object.hasOwn(this.providers, provider)) {
      const known = Object.keys(this.providers).join(', ');
      return [
        {
          field: `${at}.provider`,
          message: `the configuration has no provider "${provider}"; it has ${known}`,
        },
      ];
    }
    const settings = this.providers[provider]!;
    const type = PROVIDER_TYPES[settings.type]!;
    const fields = (): unknown => check(type.fields, instance, [`${at}.instance`]);
    const wrongFields = await errorsOf(fields);
    return [
      ...(wrongFields.length > 0
        ? wrongFields
        : await faultAt(`${at}.instance`, () => type.mismatch?.(settings, fields()))),
      ...(await faultAt('metadata.name', () =>
        type.names?.pattern.test(name) === false
          ? `a machine cannot be named ${name} on ${settings.type}, where a name ${type.names.rule}`
          : undefined,
      )),
      ...(await faultAt(`${at}.userData`, async () => {
        const text = await resolveUserData(userData, this.secrets);
        return Buffer.byteLength(text ?? '') > (type.userDataBytes ?? Infinity)
          ? `must be at most ${type.userDataBytes! / 1024} KiB on ${settings.type}`
          : userDataFault(text, type.userDataForm ?? 'cloud-init', cluster !== undefined);
      })),
    ];
  }

  async cluster(spec: ClusterSpec): Promise<FieldError[]> {
    const { secrets } = this;
    const checks = secretsOf(spec).map(([field, reference]) =>
      faultAt(field, async () => {
        const text = await secrets.text(reference);
        if (field === 'spec.kubeconfig') {
          await joinCa(spec, parseKubeconfig(text, reference, secrets.kubeconfigPlugins), secrets);
        } else if (field === 'spec.serverToken') {
          return /^\S+$/.test(text.trim()) ? undefined : `the secret ${reference.secret} must hold one token`;
        } else if (!text.includes('-----BEGIN ')) return `the secret ${reference.secret} must be in PEM form`;
        return undefined;
      }),
    );
    return (await Promise.all(checks)).flat();
  }
}

/** A check finds a fault by returning it, or by throwing. */
async function faultAt(
  field: string,
  find: () => string | undefined | Promise<string | undefined>,
): Promise<FieldError[]> {
  const message = await Promise.resolve().then(find).catch(messageOf);
  return message ? [{ field, message }] : [];
}
