import {
  CreateTagsCommand,
  DeleteTagsCommand,
  DescribeImagesCommand,
  DescribeInstancesCommand,
  type DescribeInstancesRequest,
  EC2Client,
  GetConsoleOutputCommand,
  type Instance as Ec2Instance,
  type InstanceStateName,
  ModifyInstanceAttributeCommand,
  RebootInstancesCommand,
  RunInstancesCommand,
  StartInstancesCommand,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2';
import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import {
  type AdoptRequest,
  allPages,
  type CallKind,
  type DiscoveredInstance,
  type Instance,
  type InstanceNotice,
  type InstanceRequest,
  milliseconds,
  NOT_FOUND,
  type NotFound,
  pendingWithin,
  PermanentError,
  type Provider,
  type ProviderContext,
  type ProviderState,
} from '..';
import { classified } from './errors';
import { imageRequest, launchRequest, TAGS } from './launch';
import { readNotices } from './notices';
import { limitReply } from './reply-limit';
import type { Ec2Fields, Ec2Options } from './schema';

const STATES: Record<InstanceStateName, ProviderState> = {
  pending: 'starting',
  running: 'running',
  stopping: 'stopped',
  stopped: 'stopped',
  'shutting-down': 'terminating',
  terminated: 'gone',
};

const tagOf = ({ Tags }: Ec2Instance, key: string): string | undefined =>
  Tags?.find(({ Key }) => Key === key)?.Value;

/** The UID in its tags, unless they are a copy. "Launch more like this" copies the tags, but not the token or the ID. */
function uidOf(found: Ec2Instance): string | undefined {
  const uid = tagOf(found, TAGS.uid);
  return found.ClientToken === uid || tagOf(found, TAGS.adopted) === found.InstanceId ? uid : undefined;
}

const NOT_TERMINATED = {
  Name: 'instance-state-name',
  Values: Object.keys(STATES).filter((state) => state !== 'terminated'),
};

/** Amazon EC2. The machine's UID is the client token, so that a repeated launch gives the same instance. */
export class Ec2Provider implements Provider<Ec2Fields> {
  readonly readLagMs: number;
  readonly callTimeoutMs: number;
  private readonly ec2: EC2Client;
  private readonly sts: STSClient;

  constructor(
    private readonly settings: Ec2Options,
    private readonly context: ProviderContext,
  ) {
    this.callTimeoutMs = milliseconds(settings.timeout);
    const { region, profile, endpoint, stsEndpoint = endpoint, accessKey } = settings;
    const credentials =
      accessKey &&
      (async () => ({
        accessKeyId: await context.secrets.line(accessKey.id),
        secretAccessKey: await context.secrets.line(accessKey.secret),
        // An expired key makes the SDK ask for it at each call, so that it can be rotated.
        expiration: new Date(context.clock.now()),
      }));
    // The SDK does not retry, because the saga does, where the operator can see it.
    const shared = { region, profile, credentials, maxAttempts: 1 };
    this.ec2 = new EC2Client({ ...shared, endpoint });
    this.sts = new STSClient({ ...shared, endpoint: stsEndpoint });
    for (const client of [this.ec2, this.sts] as EC2Client[]) {
      client.middlewareStack.add(limitReply, { step: 'deserialize', priority: 'low' });
    }
    this.readLagMs = milliseconds(settings.readLag);
  }

  async accountId(): Promise<string> {
    const { Account } = await this.call('other', (options) =>
      this.sts.send(new GetCallerIdentityCommand(), options),
    );
    if (!Account) throw new Error("AWS's answer names no account.");
    return `AWS account ${Account} in ${this.settings.region}`;
  }

  async create(request: InstanceRequest<Ec2Fields>): Promise<string> {
    const wanted = request.fields.image;
    const { Images = [] } = await this.call('create', (options) =>
      this.ec2.send(new DescribeImagesCommand(imageRequest(request.fields)), options),
    );
    const [image] = Images.sort((one, other) =>
      (other.CreationDate ?? '').localeCompare(one.CreationDate ?? ''),
    );
    if (!image) {
      throw new PermanentError(
        'ProviderRejected',
        `There is no image ${typeof wanted === 'string' ? wanted : `that matches ${JSON.stringify(wanted)}`} in ${this.settings.region}.`,
      );
    }
    const launch = new RunInstancesCommand(
      launchRequest(request, image, this.context.installation, this.settings),
    );
    const id = (await this.call('create', (options) => this.ec2.send(launch, options))).Instances?.[0]
      ?.InstanceId;
    if (!id) throw new Error("EC2's answer names no instance.");
    return id;
  }

  async pendingCreate(since: number): Promise<string | undefined> {
    return pendingWithin(this.readLagMs, since, this.context.clock);
  }

  /** There is nothing to do, because an instance boots as soon as it is created. */
  async start(): Promise<void> {}

  async get(uid: string, id: string): Promise<Instance | NotFound> {
    const found = await this.find(uid, id);
    return found ? instanceOf(found, uid) : NOT_FOUND;
  }

  async list(): Promise<Instance[]> {
    const found = await this.describe({
      MaxResults: 1000,
      Filters: [{ Name: `tag:${TAGS.installation}`, Values: [this.context.installation] }, NOT_TERMINATED],
    });
    return found.filter(uidOf).map((each) => instanceOf(each, uidOf(each)!));
  }

  notices(): Promise<InstanceNotice[]> {
    return readNotices(this.ec2, (send) => this.call('other', send));
  }

  async otherInstallations(): Promise<string[]> {
    const found = await this.describe({
      MaxResults: 1000,
      Filters: [{ Name: 'tag-key', Values: [TAGS.installation] }],
    });
    return found
      .filter(({ State }) => State?.Name !== 'terminated')
      .flatMap((each) => tagOf(each, TAGS.installation) ?? [])
      .filter((tag) => tag !== this.context.installation);
  }

  async destroy({ uid, id }: Instance): Promise<void> {
    const found = await this.find(uid, id);
    if (!found || ['terminating', 'gone'].includes(instanceOf(found, uid).state)) return;

    const own = tagOf(found, TAGS.disks)?.split(',') ?? [];
    const endangered = (found.BlockDeviceMappings ?? []).filter(
      ({ DeviceName, Ebs }) => Ebs?.DeleteOnTermination && !own.includes(DeviceName!),
    );
    for (const { DeviceName } of endangered) {
      const BlockDeviceMappings = [{ DeviceName, Ebs: { DeleteOnTermination: false } }];
      await this.call('other', (options) =>
        this.ec2.send(new ModifyInstanceAttributeCommand({ InstanceId: id, BlockDeviceMappings }), options),
      );
    }
    await this.call('other', (options) =>
      this.ec2.send(new TerminateInstancesCommand({ InstanceIds: [id] }), options),
    );
  }

  async reboot({ id }: Instance): Promise<void> {
    await this.call('other', (options) =>
      this.ec2.send(new RebootInstancesCommand({ InstanceIds: [id] }), options),
    );
  }

  async powerOn({ id }: Instance): Promise<void> {
    await this.call('create', (options) =>
      this.ec2.send(new StartInstancesCommand({ InstanceIds: [id] }), options),
    );
  }

  async discover(id?: string): Promise<DiscoveredInstance[]> {
    // Unlike a list of IDs, a filter is not refused for an ID that is malformed or unknown.
    const Filters = [NOT_TERMINATED, ...(id ? [{ Name: 'instance-id', Values: [id] }] : [])];
    const found = await this.describe({ MaxResults: 1000, Filters });
    return found
      .filter(({ InstanceId }) => InstanceId === (id ?? InstanceId))
      .map((each) => {
        const [uid, installation] = [uidOf(each), tagOf(each, TAGS.installation)];
        return {
          ...instanceOf(each, ''),
          name: tagOf(each, 'Name') ?? each.InstanceId!,
          owner:
            uid && installation ? { uid, isOurs: installation === this.context.installation } : undefined,
        };
      });
  }

  /** Its own volumes are those that would be deleted with it now. */
  async adopt({ id, uid, name }: AdoptRequest): Promise<void> {
    const [found] = await this.describe({ InstanceIds: [id] });
    const disks = (found?.BlockDeviceMappings ?? []).filter(({ Ebs }) => Ebs?.DeleteOnTermination);
    const Tags = Object.entries({
      [TAGS.installation]: this.context.installation,
      [TAGS.uid]: uid,
      [TAGS.name]: name,
      [TAGS.adopted]: id,
      [TAGS.disks]: disks.map(({ DeviceName }) => DeviceName).join(),
    }).map(([Key, Value]) => ({ Key, Value }));
    await this.call('create', (options) =>
      this.ec2.send(new CreateTagsCommand({ Resources: [id], Tags }), options),
    );
  }

  async release(uid: string, id: string): Promise<void> {
    const found = await this.describeOne(id);
    if (!found || !this.belongsTo(found, uid)) return;
    const own = tagOf(found, TAGS.disks)?.split(',') ?? [];
    const volumes = (found.BlockDeviceMappings ?? [])
      .filter(({ DeviceName }) => own.includes(DeviceName!))
      .flatMap(({ Ebs }) => Ebs?.VolumeId ?? []);
    const Tags = found.Tags!.filter(({ Key }) => Key!.startsWith('tenure/')).map(({ Key }) => ({ Key }));
    // The instance comes last, because its tags are what makes Tenure try again. An adopted one has none on its volumes.
    for (const resource of [...(tagOf(found, TAGS.adopted) ? [] : volumes), id]) {
      await this.call('other', (options) =>
        this.ec2.send(new DeleteTagsCommand({ Resources: [resource], Tags }), options),
      );
    }
  }

  /** Only Nitro instances have the latest output. Of others, EC2 keeps what was printed soon after a change of state. */
  async log({ id }: Instance): Promise<string> {
    const read = (Latest?: boolean): Promise<{ Output?: string }> =>
      this.call('other', (options) =>
        this.ec2.send(new GetConsoleOutputCommand({ InstanceId: id, Latest }), options),
      );
    const { Output = '' } = await read(true).catch((error: Error) => {
      if (error.name.startsWith('Unsupported')) return read();
      throw error;
    });
    return Buffer.from(Output, 'base64').toString();
  }

  private async find(uid: string, id: string): Promise<Ec2Instance | undefined> {
    const found = await this.describeOne(id);
    if (!found || this.belongsTo(found, uid)) return found;
    // A terminated instance loses its tags.
    if (found.State?.Name === 'terminated') return found.ClientToken === uid ? found : undefined;
    throw new Error(
      `Instance ${id} lacks this installation's tag ${TAGS.installation} or this machine's ${TAGS.uid}, so Tenure leaves it alone.`,
    );
  }

  private belongsTo(found: Ec2Instance, uid: string): boolean {
    const isMarked =
      tagOf(found, TAGS.adopted) === found.InstanceId ? uidOf(found) === uid : found.ClientToken === uid;
    return isMarked && tagOf(found, TAGS.installation) === this.context.installation;
  }

  private async describeOne(id: string): Promise<Ec2Instance | undefined> {
    const [found] = await this.describe({ InstanceIds: [id] }).catch((error: Error) => {
      if (error.name === 'InvalidInstanceID.NotFound') return [];
      throw error;
    });
    return found;
  }

  private async describe(request: DescribeInstancesRequest): Promise<Ec2Instance[]> {
    return allPages('EC2', async (NextToken) => {
      const command = new DescribeInstancesCommand({ ...request, NextToken });
      const page = await this.call('other', (options) => this.ec2.send(command, options));
      if (!page.Reservations) throw new Error("EC2's answer holds no list of instances.");
      return { items: page.Reservations.flatMap(({ Instances }) => Instances ?? []), next: page.NextToken };
    });
  }

  private call<Result>(
    kind: CallKind,
    send: (options: { abortSignal: AbortSignal }) => Promise<Result>,
  ): Promise<Result> {
    const { timeout } = this.settings;
    return this.context.limited(kind, () => {
      const abortSignal = this.context.clock.timeout(milliseconds(timeout));
      return send({ abortSignal }).catch((error: unknown) => {
        throw abortSignal.aborted
          ? new Error(`Cannot reach AWS: no answer within ${timeout}`)
          : classified(error);
      });
    });
  }
}

function instanceOf(found: Ec2Instance, uid: string): Instance {
  const {
    InstanceId: id,
    State,
    StateReason,
    Placement,
    PrivateIpAddress,
    PublicIpAddress,
    Ipv6Address,
  } = found;
  const state = STATES[State!.Name!];
  const cause = state !== 'running' && StateReason?.Message;
  return {
    id: id!,
    uid,
    name: tagOf(found, TAGS.name) ?? '',
    state,
    poweredOff: State!.Name === 'stopped' || undefined,
    detail: cause ? `${State!.Name}: ${cause}` : State!.Name!,
    addresses: [PrivateIpAddress, PublicIpAddress, Ipv6Address].flatMap((address) => address || []),
    hostnames: [found.PrivateDnsName, found.PublicDnsName].flatMap((name) => name || []),
    providerId: `aws:///${Placement?.AvailabilityZone}/${id}`,
  };
}
