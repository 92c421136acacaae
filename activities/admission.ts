import { check, errorsOf } from '../model/check';
import type { MachineSpec } from '../model/machine';
import { type FieldError, messageOf } from '../model/problem';
import { PROVIDER_TYPES, type ProviderSettings } from './providers/types';
import type { Secrets } from './secrets';
import { resolveUserData } from './user-data';

/** Checks what a schema alone cannot: a spec against the configuration and the secrets. */
export class Admission {
  constructor(
    readonly providers: Record<string, ProviderSettings>,
    private readonly secrets: Secrets,
  ) {}

  /** `at` is the spec's path in its document. */
  async machine(spec: MachineSpec, at: string): Promise<FieldError[]> {
    return [
      ...(await this.instance(spec, at)),
      ...(await unreadable(`${at}.userData`, resolveUserData(spec.userData, this.secrets))),
    ];
  }

  private async instance({ provider, instance }: MachineSpec, at: string): Promise<FieldError[]> {
    if (!Object.hasOwn(this.providers, provider)) {
      const known = Object.keys(this.providers).join(', ');
      return [
        {
          field: `${at}.provider`,
          message: `the configuration has no provider "${provider}"; it has ${known}`,
        },
      ];
    }
    return errorsOf(() =>
      check(PROVIDER_TYPES[this.providers[provider]!.type]!.fields, instance, [`${at}.instance`]),
    );
  }
}

function unreadable(field: string, reading: Promise<unknown>): Promise<FieldError[]> {
  return reading.then(
    () => [],
    (error: unknown) => [{ field, message: messageOf(error) }],
  );
}
