import memoizeOne from 'memoize-one';
import { Agent } from 'undici';
import { z } from 'zod';
import { type CallKind, LIMITS, type ProviderContext } from '..';
import { Endpoint } from './endpoint';
import { isOutage, ProxmoxError } from './errors';
import type { ProxmoxOptions } from './schema';

/** Proxmox writes its booleans as 0 and 1. */
export const flag = z
  .unknown()
  .optional()
  .transform((value) => Number(value) === 1);

const status = z
  .array(
    z.object({
      type: z.string(),
      name: z.string(),
      ip: z.string().optional(),
      local: flag,
      online: flag,
      quorate: flag,
    }),
  )
  .refine((entries) => entries.some(({ local }) => local));

const tasks = z.array(
  z.object({
    upid: z.string(),
    node: z.string(),
    type: z.string(),
    starttime: z.number(),
    endtime: z.number().optional(),
  }),
);

export type Task = z.output<typeof tasks>[number];

export interface Member {
  name: string;
  ip?: string;
  /** It is the node that answers. */
  local: boolean;
  online: boolean;
}

/** One node that has a quorum, through which all the calls of one operation go. */
export interface Session {
  api: Endpoint;
  /** A node that is in no cluster gives its own name. */
  clusterName: string;
  members: Member[];
}

export const isOnline = ({ members }: Session, node: string): boolean =>
  members.some(({ name, online }) => online && name === node);

/** A node without a quorum still answers reads, from the state in which it has lost the others. */
export async function sessionAt(api: Endpoint): Promise<Session> {
  const entries = await api.get(status, '/cluster/status');
  const cluster = entries.find(({ type }) => type === 'cluster');
  if (cluster && !cluster.quorate) {
    throw new ProxmoxError(`Proxmox at ${api.url} has no quorum, so what it knows may be out of date.`, 500);
  }
  const members = entries.filter(({ type }) => type === 'node');
  return { api, clusterName: (cluster ?? members[0]!).name, members };
}

/** The tasks of a node that is down stay in the cluster's list as running, and are left out. */
export async function ownRunningTasks(session: Session): Promise<Task[]> {
  const [all, token] = await Promise.all([session.api.get(tasks, '/cluster/tasks'), session.api.tokenId()]);
  return all.filter(
    ({ upid, node, endtime }) => !endtime && upid.endsWith(`:${token}:`) && isOnline(session, node),
  );
}

/** Finds a node of the cluster that can be believed. A call that fails is never sent to another, as it may have had its effect. */
export class Cluster {
  private preferred: string;
  /** The addresses that the cluster has given for its nodes. */
  private learned: string[] = [];
  private readonly agentFor = memoizeOne(
    (ca: string | undefined) =>
      new Agent({
        connect: { ca, rejectUnauthorized: !this.settings.insecureSkipTlsVerify },
        // Proxmox closes an idle connection after a few seconds.
        keepAliveTimeout: 2_000,
        keepAliveMaxTimeout: 2_000,
        maxResponseSize: LIMITS.replyBytes,
      }),
  );

  constructor(
    private readonly settings: ProxmoxOptions,
    private readonly context: ProviderContext,
  ) {
    this.preferred = settings.endpoint;
  }

  async connect(kind: CallKind = 'other'): Promise<Session> {
    const { endpoint, otherEndpoints = [] } = this.settings;
    const failures: string[] = [];
    for (const url of new Set([this.preferred, endpoint, ...otherEndpoints, ...this.learned])) {
      try {
        const session = await sessionAt(await this.endpoint(kind, url));
        this.preferred = url;
        this.learned = session.members.flatMap(({ ip }) => (ip ? this.urlOf(ip) : []));
        return session;
      } catch (error) {
        if (isOutage(error)) failures.push(error.message);
        else {
          this.preferred = url;
          throw error;
        }
      }
    }
    throw new ProxmoxError(failures.slice(0, 4).join(' '));
  }

  /** By default it is the node that has last answered, whether it can be believed or not. */
  async endpoint(kind: CallKind = 'other', url = this.preferred): Promise<Endpoint> {
    const { settings, context } = this;
    const agent = this.agentFor(settings.ca && (await context.secrets.text(settings.ca)));
    return new Endpoint(url, kind, agent, settings, context);
  }

  /** A node's own certificate has its address, so the check of TLS holds there too. */
  private urlOf(ip: string): string {
    return `https://${ip.includes(':') ? `[${ip}]` : ip}:${new URL(this.settings.endpoint).port || 8006}`;
  }
}
