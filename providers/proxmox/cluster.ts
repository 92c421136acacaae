import memoizeOne from 'memoize-one';
import { Agent } from 'undici';
import { z } from 'zod';
import { type CallKind, LIMITS, messageOf, type ProviderContext } from '..';
import { Endpoint, path } from './endpoint';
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

const certificates = z.array(z.object({ filename: z.string(), fingerprint: z.string() }));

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

/** Many clusters have the same name, and each has an authority of its own. Returns the start of its fingerprint. */
export async function authorityOf({ api, members }: Session): Promise<string> {
  const all = await api.get(
    certificates,
    path`/nodes/${members.find(({ local }) => local)!.name}/certificates/info`,
  );
  const authority = all.find(({ filename }) => filename === 'pve-root-ca.pem');
  if (!authority) {
    throw new Error(`Proxmox at ${api.url} does not show its cluster's certificate authority.`);
  }
  return authority.fingerprint.slice(0, 23);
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
    let refusal: ProxmoxError | undefined;
    for (const url of new Set([this.preferred, endpoint, ...otherEndpoints, ...this.learned])) {
      try {
        const session = await sessionAt(await this.endpoint(kind, url));
        this.preferred = url;
        this.learned = session.members
          .toSorted((one, other) => Number(one.local) - Number(other.local))
          .flatMap(({ ip }) => (ip ? this.urlOf(ip) : []));
        return session;
      } catch (error) {
        if (!(error instanceof ProxmoxError)) throw error;
        const { message } = error;
        if (isOutage(error)) failures.push(message);
        else {
          // A node whose cluster service is down refuses every token. So it takes a second node to show a wrong one.
          this.preferred = url;
          if (refusal) throw error;
          refusal = error;
        }
      }
    }
    const causes = [...(refusal ? [refusal.message] : []), ...failures];
    throw new ProxmoxError(causes.slice(0, 4).join(' '), refusal?.status);
  }

  /**
   * Tries each configured endpoint, because an outage is too late to find a wrong one. Returns why some cannot be used,
   * if a node that is offline may explain it.
   */
  async checkEndpoints(session: Session): Promise<string[]> {
    const { endpoint, otherEndpoints = [] } = this.settings;
    const authority = await authorityOf(session);
    const check = async (url: string): Promise<string[]> => {
      let found: string;
      try {
        found = await authorityOf(await sessionAt(await this.endpoint('other', url)));
      } catch (error) {
        if (session.members.every(({ online }) => online)) throw error;
        return [messageOf(error)];
      }
      if (found === authority) return [];
      throw new Error(`${session.api.url} and ${url} are nodes of different clusters.`);
    };
    const others = [endpoint, ...otherEndpoints].filter((url) => url !== session.api.url);
    return (await Promise.all(others.map(check))).flat();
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
