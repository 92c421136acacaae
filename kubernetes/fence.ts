// Kubernetes cannot revoke a kubelet's certificate. An admission policy keeps a removed host out instead.
import { UID_LABEL } from '../model/machine/roles';
import { messageOf } from '../model/problem';
import { hasStatus, ignoringStatus, type KubeApi } from './api';

const NAME = 'tenure-fence';
const LIST = `/api/v1/namespaces/kube-system/configmaps/${NAME}`;
const ADMISSION = '/apis/admissionregistration.k8s.io/v1';
const DENIAL = 'Tenure has removed this host from the cluster';
const IN_FORCE_WITHIN_MS = 10_000;

const systemOf = (node: string): string => `${node}.?status.?nodeInfo.?systemUUID.orValue('').lowerAscii()`;

/**
 * The policy has three rules. A kubelet that registers with a fenced machine's UID as its label is denied. A kubelet with
 * a fenced hardware ID is denied if it has no such label, or if it writes over another host's Node. Neither rule
 * affects the same hardware after it has been cleaned and joins as a new machine, nor another host that reports the
 * same hardware ID. An adopted host's kubelet may register with the label of an earlier machine, so it is denied by its
 * hardware ID together with its name.
 */
const POLICY = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingAdmissionPolicy',
  metadata: { name: NAME },
  spec: {
    paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
    matchConstraints: {
      resourceRules: [
        {
          apiGroups: [''],
          apiVersions: ['v1'],
          operations: ['CREATE', 'UPDATE'],
          resources: ['nodes', 'nodes/status'],
        },
      ],
    },
    matchConditions: [
      {
        name: 'kubelet-or-probe',
        expression: "request.userInfo.username.startsWith('system:node:') || request.dryRun",
      },
    ],
    variables: [
      { name: 'fenced', expression: 'params.?data.orValue({})' },
      { name: 'uid', expression: `object.metadata.?labels[?'${UID_LABEL}'].orValue('')` },
      { name: 'system', expression: systemOf('object') },
      {
        name: 'stranger',
        expression: `oldObject == null ? variables.uid == '' : variables.system != ${systemOf('oldObject')}`,
      },
    ],
    validations: [
      {
        expression:
          "!('uid.' + variables.uid in variables.fenced) && !(variables.stranger && 'system.' + variables.system in variables.fenced) && !('adopted.' + variables.system + '.' + object.metadata.name in variables.fenced)",
        message: `${DENIAL}. Its entries are in the ConfigMap kube-system/${NAME}.`,
        // A kubelet logs the message of every refusal except a Forbidden one.
        reason: 'Invalid',
      },
    ],
  },
};

const BINDING = {
  apiVersion: POLICY.apiVersion,
  kind: 'ValidatingAdmissionPolicyBinding',
  metadata: { name: NAME },
  spec: {
    policyName: NAME,
    validationActions: ['Deny'],
    paramRef: { name: NAME, namespace: 'kube-system', parameterNotFoundAction: 'Allow' },
  },
};

export interface FencedHost {
  name: string;
  uid: string;
  systemUuid?: string;
  adopted?: boolean;
}

function entries(
  { name, uid, systemUuid = '', adopted }: FencedHost,
  value: string | null,
): Record<string, string | null> {
  const system = /^[\w.-]{1,128}$/.test(systemUuid) && systemUuid.toLowerCase();
  const keys = [`uid.${uid}`, system && `system.${system}`, system && adopted && `adopted.${system}.${name}`];
  // A key of a ConfigMap has at most 253 characters.
  return Object.fromEntries(
    keys
      .filter((key): key is string => typeof key === 'string' && key.length <= 253)
      .map((key) => [key, value]),
  );
}

function setEntries(api: KubeApi, data: object): Promise<unknown> {
  return api.call('PATCH', LIST, {
    body: { data },
    query: { fieldManager: 'tenure-entries' },
    headers: { 'content-type': 'application/merge-patch+json' },
  });
}

/** Creates the policy, its binding and the list of fenced hosts. It keeps the entries of a list that exists. */
export async function installFence(api: KubeApi): Promise<void> {
  await api.apply(`${ADMISSION}/validatingadmissionpolicies/${NAME}`, POLICY);
  await api.apply(LIST, { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: NAME } });
  await api.apply(`${ADMISSION}/validatingadmissionpolicybindings/${NAME}`, BINDING);
}

/** Fences a host, and waits until the fence is in force. Returns why the cluster cannot take it, if it cannot. */
export async function fence(api: KubeApi, host: FencedHost): Promise<string | undefined> {
  try {
    await installFence(api);
    await setEntries(api, entries(host, `${host.name}, removed ${new Date(api.clock.now()).toISOString()}`));

    for (
      const began = api.clock.now();
      api.clock.now() - began < IN_FORCE_WITHIN_MS;
      await api.clock.sleep(250)
    ) {
      if (await isDenied(api, host)) return undefined;
    }
    return 'its API server took the admission policy, and does not enforce it';
  } catch (error) {
    if (hasStatus(error, 404)) return 'it has no ValidatingAdmissionPolicy, which came with Kubernetes 1.30';
    if (hasStatus(error, 403, 422)) return messageOf(error);
    throw error;
  }
}

/** Tests the fence with a dry run of the registration that the host would make. */
async function isDenied(api: KubeApi, { uid }: FencedHost): Promise<boolean> {
  const body = { metadata: { name: `${NAME}-probe`, labels: { [UID_LABEL]: uid } } };
  try {
    await api.call('POST', '/api/v1/nodes', { body, query: { dryRun: 'All' } });
    return false;
  } catch (error) {
    if (messageOf(error).includes(DENIAL)) return true;
    // The API server knows the policy, but has not seen its parameters yet.
    if (messageOf(error).includes(`ValidatingAdmissionPolicy '${NAME}'`)) return false;
    throw error;
  }
}

/** Those of the hosts that the fence names by their machine's UID, or by their hardware and name. */
export async function fencedAmong(api: KubeApi, hosts: FencedHost[]): Promise<FencedHost[]> {
  const { data = {} } = (await api.find<{ data?: Record<string, string> }>(LIST)) ?? {};
  const isOwn = (key: string): boolean => key in data && !key.startsWith('system.');
  return hosts
    .map((host) => ({ ...host, adopted: true }))
    .filter((host) => Object.keys(entries(host, null)).some(isOwn));
}

/** A cluster that forbids this has not taken the fence either. */
export async function liftFence(api: KubeApi, host: FencedHost): Promise<void> {
  await ignoringStatus([403, 404], setEntries(api, entries(host, null)));
}
