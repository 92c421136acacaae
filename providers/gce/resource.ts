import type { compute_v1 } from '@googleapis/compute/build/v1';
import { gibibytes, type InstanceRequest } from '..';
import type { GceFields } from './schema';

export const LABELS = {
  installation: 'tenure-installation',
  uid: 'tenure-uid',
  name: 'tenure-name',
  /** The ID of an adopted instance or disk, which shows that its labels were not copied from another. */
  adopted: 'tenure-adopted',
} as const;

/** The machine types that come with GPUs. They cannot migrate, and are refused unless they say so. */
const WITH_GPUS = /^(a\d+x?|g\d+)-/;

/** The default name could collide with a disk that an earlier machine of the same name left behind. */
export const bootDiskName = (name: string, uid: string): string => `${name.slice(0, 54)}-${uid.slice(0, 8)}`;

/** Whether the disk is one that was made with the machine. A copy of one has another name. */
export function isOwnDisk(disk: string, name: string, uid: string): boolean {
  return disk === bootDiskName(name, uid) || disk.replace(/\d+$/, '') === dataDiskPrefix(name, uid);
}

const dataDiskPrefix = (name: string, uid: string): string => `${name.slice(0, 51)}-${uid.slice(0, 8)}-`;

/** Builds the resource for the insert call. */
export function instanceResource(
  { uid, name, labels, fields, userData }: InstanceRequest<GceFields>,
  project: string,
  installation: string,
): compute_v1.Schema$Instance {
  const { zone, image, imageFamily, disk, subnetwork, externalAddress, serviceAccount } = fields;
  const link = (collection: string, reference: string): string => {
    const [resource, owner = project] = reference.split('/').reverse();
    return `projects/${owner}/${collection}/${resource}`;
  };
  const tags = {
    ...fields.labels,
    [LABELS.installation]: installation,
    [LABELS.uid]: uid,
    [LABELS.name]: name,
  };
  const diskEncryptionKey = fields.kmsKey ? { kmsKeyName: fields.kmsKey } : undefined;
  const { gpus, shielded } = fields;

  return {
    name,
    labels: tags,
    canIpForward: fields.ipForwarding,
    guestAccelerators: gpus && [
      { acceleratorType: `zones/${zone}/acceleratorTypes/${gpus.type}`, acceleratorCount: gpus.count },
    ],
    shieldedInstanceConfig: shielded && {
      enableSecureBoot: shielded.secureBoot,
      enableVtpm: shielded.vtpm,
      enableIntegrityMonitoring: shielded.integrityMonitoring,
    },
    machineType: `zones/${zone}/machineTypes/${fields.machineType}`,
    disks: [
      {
        boot: true,
        autoDelete: true,
        diskEncryptionKey,
        initializeParams: {
          diskName: bootDiskName(name, uid),
          labels: tags,
          sourceImage: image ? link('global/images', image) : link('global/images/family', imageFamily!),
          diskSizeGb: disk?.size && String(gibibytes(disk.size)),
          diskType: disk?.type && `zones/${zone}/diskTypes/${disk.type}`,
        },
      },
      ...(fields.disks ?? []).map(({ size, type }, index) => ({
        autoDelete: true,
        deviceName: `data-${index + 1}`,
        diskEncryptionKey,
        initializeParams: {
          diskName: `${dataDiskPrefix(name, uid)}${index + 1}`,
          labels: tags,
          diskSizeGb: String(gibibytes(size)),
          diskType: type && `zones/${zone}/diskTypes/${type}`,
        },
      })),
    ],
    networkInterfaces: [
      {
        ...(subnetwork
          ? { subnetwork: link(`regions/${zone.replace(/-[^-]+$/, '')}/subnetworks`, subnetwork) }
          : { network: link('global/networks', 'default') }),
        aliasIpRanges: fields.aliasRanges?.map(({ range, from }) => ({
          ipCidrRange: range,
          subnetworkRangeName: from,
        })),
        accessConfigs: externalAddress
          ? [{ type: 'ONE_TO_ONE_NAT', natIP: externalAddress === true ? undefined : externalAddress }]
          : undefined,
      },
    ],
    serviceAccounts: serviceAccount
      ? [{ email: serviceAccount, scopes: ['https://www.googleapis.com/auth/cloud-platform'] }]
      : undefined,
    tags: { items: fields.tags },
    // By default, a reclaimed instance would stay behind, stopped.
    scheduling: fields.spot
      ? {
          provisioningModel: 'SPOT',
          instanceTerminationAction: 'DELETE',
          automaticRestart: false,
          onHostMaintenance: 'TERMINATE',
        }
      : gpus || WITH_GPUS.test(fields.machineType)
        ? { onHostMaintenance: 'TERMINATE' }
        : undefined,
    metadata: {
      items: [
        // Compute Engine's own labels allow too few characters, so the machine's labels go into the metadata.
        { key: 'tenure-labels', value: JSON.stringify(labels) },
        ...Object.entries(fields.metadata ?? {}).map(([key, value]) => ({ key, value })),
        ...(userData ? [{ key: 'user-data', value: userData }] : []),
      ],
    },
  };
}
