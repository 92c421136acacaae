import {
  DescribeInstanceStatusCommand,
  DescribeSpotInstanceRequestsCommand,
  type EC2Client,
} from '@aws-sdk/client-ec2';
import { allPages, type InstanceNotice } from '..';

type Call = <Result>(send: (options: { abortSignal: AbortSignal }) => Promise<Result>) => Promise<Result>;

/** The scheduled events that stop or restart an instance. */
const EVENTS = [
  'instance-retirement',
  'instance-stop',
  'instance-reboot',
  'system-reboot',
  'system-maintenance',
];
const MARKED = ['marked-for-termination', 'marked-for-stop'];

/** Returns the notices about all instances of the account. */
export async function readNotices(ec2: EC2Client, call: Call): Promise<InstanceNotice[]> {
  const requests = await allPages('EC2', async (NextToken) => {
    const command = new DescribeSpotInstanceRequestsCommand({
      Filters: [{ Name: 'status-code', Values: MARKED }],
      NextToken,
    });
    const page = await call((options) => ec2.send(command, options));
    return { items: page.SpotInstanceRequests ?? [], next: page.NextToken };
  });
  const statuses = await allPages('EC2', async (NextToken) => {
    const command = new DescribeInstanceStatusCommand({
      Filters: [{ Name: 'event.code', Values: EVENTS }],
      NextToken,
    });
    const page = await call((options) => ec2.send(command, options));
    return { items: page.InstanceStatuses ?? [], next: page.NextToken };
  });
  return [
    ...requests
      .filter(({ InstanceId, Status }) => InstanceId && MARKED.includes(Status?.Code ?? ''))
      .map(({ InstanceId }): InstanceNotice => ({
        id: InstanceId!,
        kind: 'interruption',
        message: 'EC2 reclaims the spot instance within two minutes.',
      })),
    ...statuses.flatMap(({ InstanceId, Events = [] }): InstanceNotice[] => {
      // An event stays listed for up to a week after its end.
      const event = Events.find(({ Description = '' }) => !/^\[(Completed|Canceled)\]/.test(Description));
      const message = `EC2 has scheduled ${event?.Code} for ${event?.NotBefore?.toISOString()}.`;
      return event ? [{ id: InstanceId!, kind: 'maintenance', message }] : [];
    }),
  ];
}
