import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { EC2 } from '@aws-sdk/client-ec2';
import { DOMParser, type Element, XMLSerializer } from '@xmldom/xmldom';
import { FaultProxy, forwardTo, type Reply, type Request } from '../../support/fault-proxy';
import { freePort } from '../../support/ports';
import { Program } from '../../support/program';
import { eventually } from '../../support/waiting';
import { counted, type Rig } from './rig';

export const MOTO_MISSING = !process.env.TENURE_TEST_MOTO && 'Linux and micromamba or conda, to install moto';

export const ec2Error = (status: number, code: string, message: string): Reply => ({
  status,
  body: `<Response><Errors><Error><Code>${code}</Code><Message>${message}</Message></Error></Errors></Response>`,
});
const form = ({ body }: Request) => new URLSearchParams(body);
const is = (request: Request, action: string) => form(request).get('Action') === action;
const child = (parent: Element, name: string) =>
  Array.from(parent.childNodes).find(({ nodeName }) => nodeName === name) as Element;

/** moto, with what it leaves out of EC2's documented behaviour: client tokens, lagging reads, slow states and small pages. */
export async function ec2Rig() {
  const port = await freePort();
  const moto = new Program(
    join(process.env.TENURE_TEST_MOTO!, 'moto_server'),
    ['-H', '127.0.0.1', '-p', String(port)],
    {
      env: {
        MOTO_ENABLE_AMI_VALIDATION: 'true',
        MOTO_ENABLE_KEYPAIR_VALIDATION: 'true',
        MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION: 'true',
      },
    },
  );
  const endpoint = `http://127.0.0.1:${port}`;
  const aws = new EC2({
    region: 'eu-west-1',
    endpoint,
    credentials: { accessKeyId: 'console', secretAccessKey: 'console' },
  });
  const image = (await eventually(() => aws.describeImages({ Owners: ['amazon'] }))).Images![0]!.ImageId!;

  const forward = forwardTo(endpoint);
  let turn: Promise<unknown> = Promise.resolve();
  const launches = new Map<string, { body: string; reply: Reply }>();
  const names = new Map<string, string>();
  /** By name: the state that reads show, where `hidden` is none. */
  const shown = new Map<string, string>();
  let denials = 0;

  async function platform(request: Request): Promise<Reply> {
    const fields = form(request);
    if (request.headers.authorization?.includes('Credential=other')) {
      request.headers['x-moto-account-id'] = '210987654321';
    }
    if (is(request, 'RunInstances')) {
      const earlier = launches.get(fields.get('ClientToken')!);
      if (earlier) {
        return earlier.body === request.body
          ? earlier.reply
          : ec2Error(400, 'IdempotentParameterMismatch', 'Arguments differ.');
      }
      const reply = await forward(request);
      const id = /<instanceId>(.*?)</.exec(reply.body)?.[1];
      if (id) {
        launches.set(fields.get('ClientToken')!, { body: request.body, reply });
        names.set(id, nameIn(request)!);
      }
      return reply;
    }
    if (!is(request, 'DescribeInstances')) return forward(request);

    if (shown.get(names.get(fields.get('InstanceId.1')!)!) === 'hidden') {
      denials++;
      return ec2Error(400, 'InvalidInstanceID.NotFound', 'The instance ID does not exist');
    }
    const reply = await forward({
      ...request,
      body: request.body.replace('MaxResults=1000', 'MaxResults=5'),
    });
    if (reply.status !== 200) return reply;
    const document = new DOMParser().parseFromString(reply.body, 'text/xml');
    for (const state of Array.from(document.getElementsByTagName('instanceState'))) {
      const item = state.parentNode as Element;
      const wanted = shown.get(names.get(child(item, 'instanceId').textContent!)!);
      if (wanted === 'hidden') item.parentNode!.removeChild(item);
      else if (wanted && child(state, 'name').textContent !== 'terminated') {
        child(state, 'name').textContent = wanted;
      }
    }
    return { ...reply, body: new XMLSerializer().serializeToString(document) };
  }
  // moto is not safe for calls at the same time.
  const inTurn = <T>(work: () => Promise<T>) => (turn = turn.then(work, work)) as Promise<T>;
  const proxy = await FaultProxy.start((request) => inTurn(() => platform(request)));

  function nameIn(request: Request) {
    const [key] = [...form(request)].find(([, value]) => value === 'Name') ?? [];
    return key && form(request).get(key.replace(/Key$/, 'Value'));
  }
  const Filters = (name: string) => [{ Name: 'tag:Name', Values: [name] }];
  const all = async (name: string) =>
    (await inTurn(() => aws.describeInstances({ Filters: Filters(name) }))).Reservations!.flatMap(
      ({ Instances }) => Instances!,
    );
  const live = async (name: string) => (await all(name)).filter(({ State }) => State!.Name !== 'terminated');
  const idOf = async (name: string) => (await live(name))[0]!.InstanceId!;
  const terminates = (id: string) => (request: Request) =>
    is(request, 'TerminateInstances') && request.body.includes(id);
  const accepted = {
    status: 200,
    body: '<TerminateInstancesResponse><instancesSet/></TerminateInstancesResponse>',
  };
  const act = async <T>(name: string, work: (ids: { InstanceIds: string[] }) => Promise<T>) => {
    const InstanceIds = [await idOf(name)];
    return inTurn(() => work({ InstanceIds }));
  };

  const rig = {
    proxy,
    settings: {
      type: 'ec2',
      region: 'eu-west-1',
      endpoint: proxy.url,
      readLag: '12s',
      accessKey: { id: { secret: 'key-id' }, secret: { secret: 'key' } },
    },
    elsewhere: async () => ({ accessKey: { id: { secret: 'other-id' }, secret: { secret: 'key' } } }),
    secrets: { 'key-id': 'AKIATENURETEST\n', 'other-id': 'otherAKIATENURETEST\n', key: `${randomUUID()}\n` },
    fields: { image, type: 't3.small' },
    missing: [
      [{ image: 'ami-0123456789abcdef0' }, 'ami-0123456789abcdef0'],
      [{ subnet: 'subnet-0123456789abcdef0' }, 'subnet-0123456789abcdef0'],
      [{ key: 'lost-key' }, 'lost-key'],
    ],
    throttled: ec2Error(503, 'RequestLimitExceeded', 'Request limit exceeded.'),
    refused: ec2Error(401, 'AuthFailure', 'AWS was not able to validate the provided access credentials'),
    emptyList: (request) =>
      form(request).has('MaxResults')
        ? { status: 200, body: '<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>' }
        : undefined,
    isCreate: (request, name) => is(request, 'RunInstances') && nameIn(request) === name,

    traces: async (name) => [
      ...(await live(name)).map(({ InstanceId }) => InstanceId!),
      ...(await inTurn(() => aws.describeVolumes({ Filters: Filters(name) }))).Volumes!.map(
        ({ VolumeId }) => VolumeId!,
      ),
    ],
    boots: async (name) => (await all(name)).length,
    async received(name) {
      const [{ InstanceId, Tags }] = (await live(name)) as [Awaited<ReturnType<typeof live>>[0]];
      const sent = form(proxy.requests.findLast((each) => rig.isCreate(each, name))!);
      const { UserData } = await aws.describeInstanceAttribute({ InstanceId, Attribute: 'userData' });
      const bytes = Buffer.from(UserData!.Value!, 'base64');
      // From the request, because a carriage return does not survive moto's XML.
      const valueOf = (key: string) =>
        sent.get([...sent].find(([, value]) => value === key)![0].replace(/Key$/, 'Value'))!;
      const keys = Tags!.map(({ Key }) => Key!).filter((key) => key.startsWith('tenure/label/'));
      return {
        userData: String(bytes[0] === 0x1f ? gunzipSync(bytes) : bytes),
        labels: Object.fromEntries(keys.map((key) => [key.slice('tenure/label/'.length), valueOf(key)])),
      };
    },
    providerId: async (name) =>
      (await live(name))
        .map(({ Placement, InstanceId }) => `aws:///${Placement!.AvailabilityZone}/${InstanceId}`)
        .join(),

    neverUp(name) {
      shown.set(name, 'pending');
      return {};
    },
    makeForeign: (name) =>
      inTurn(() =>
        aws.runInstances({
          ImageId: image,
          InstanceType: 't3.small',
          MinCount: 1,
          MaxCount: 1,
          TagSpecifications: [{ ResourceType: 'instance', Tags: [{ Key: 'Name', Value: name }] }],
        }),
      ),
    stop: (name) => act(name, (ids) => aws.stopInstances(ids)),
    remove: (name) => act(name, (ids) => aws.terminateInstances(ids)),
    attachVolume: (name) =>
      act(name, async ({ InstanceIds: [InstanceId] }) => {
        const { VolumeId } = await aws.createVolume({ AvailabilityZone: 'eu-west-1a', Size: 1 });
        await aws.attachVolume({ InstanceId, VolumeId, Device: '/dev/xvdba' });
        await aws.modifyInstanceAttribute({
          InstanceId,
          BlockDeviceMappings: [{ DeviceName: '/dev/xvdba', Ebs: { DeleteOnTermination: true } }],
        });
        return async () =>
          (await inTurn(() => aws.describeVolumes())).Volumes!.some((each) => each.VolumeId === VolumeId);
      }),
    async shutDownAfter(name, gate) {
      void proxy.once(terminates(await idOf(name)), (pass) => {
        shown.set(name, 'shutting-down');
        void gate.then(pass).then(() => shown.delete(name));
        return accepted;
      });
    },
    failDeletes: async (name) => counted(proxy, terminates(await idOf(name)), () => accepted),
    // As for an instance that is not on Nitro. moto has one text for every console.
    async printToConsole(name, text) {
      const id = await idOf(name);
      proxy.always(
        (request) => is(request, 'GetConsoleOutput') && request.body.includes(id),
        async (pass, request) => {
          if (form(request).has('Latest')) {
            return ec2Error(400, 'UnsupportedOperation', 'Latest is not supported.');
          }
          const reply = (await pass())!;
          return {
            ...reply,
            body: reply.body.replace(/(?<=<output>)[^<]*/, Buffer.from(text).toString('base64')),
          };
        },
      );
    },
    hide(name) {
      shown.set(name, 'hidden');
      return { denied: () => denials, end: () => void shown.delete(name) };
    },
    async close() {
      proxy.close();
      aws.destroy();
      await moto.stop('SIGKILL');
    },
  } satisfies Rig as Rig;
  return { ...rig, aws, live };
}
