// Faults that a release has had. Where today's code has a second line of defence, the fault takes that away too.
import type { KnownFault } from './fault';

export const RELEASED: Record<string, KnownFault> = {
  // An adopted host's kubelet registers again without the label, and its Node then counts as gone.
  'knows-a-node-only-by-its-label': {
    breaks: ['no pod is lost without a proof', 'a pool heals only with a proof', 'nothing is left'],
    edits: {
      'kubernetes/identity.ts': [
        [
          'const named = machineUidOf(node);',
          'const named = machineUidOf(node); if (named !== machine.uid) return "foreign";',
        ],
      ],
    },
  },

  // A pod that has arrived between an uncordon and a cordon with kubectl is never evicted.
  'believes-an-earlier-drain': {
    breaks: ['no pod is lost without a proof'],
    edits: {
      'kubernetes/drain.ts': [
        [
          'const pods = await podsOf(node.metadata.name, node);',
          `const all = await podsOf(node.metadata.name, node);
          let until = node.metadata.annotations?.['tenure/drain-pods-until'];
          if (!until) {
            until = [node, ...all].map(({ metadata }) => metadata.creationTimestamp).sort().at(-1);
            const annotations = { 'tenure/drain-pods-until': until };
            await api.patch(node, '/api/v1/nodes/' + node.metadata.name, { metadata: { annotations } });
          }
          const pods = all.filter(({ metadata }) => metadata.creationTimestamp <= until);`,
        ],
      ],
      'activities/nodes/sync.ts': [['if (newcomer) await', 'if (false) await']],
    },
  },

  'replaces-a-missing-node-at-once': {
    breaks: ['a pool heals only with a proof'],
    edits: {
      'model/pool/evidence.ts': [
        ["words: 'missing', timeoutMs: timeouts.get('ready')!", "words: 'missing', timeoutMs: 0"],
      ],
    },
  },

  'believes-the-clock-of-a-host': {
    breaks: ['a pool heals only with a proof'],
    edits: {
      'model/pool/evidence.ts': [
        [
          'from: now, seenMs: 0 }',
          "from: now, seenMs: Math.max(0, now - Date.parse(episode.split(' ')[1]) || 0) }",
        ],
      ],
    },
  },

  'heals-a-silent-zone': {
    breaks: ['an outage destroys nothing'],
    edits: {
      'model/pool/outages.ts': [
        ['return node.uid && domain ? [[node.uid, domain.name]] : [];', 'return [];'],
      ],
    },
  },

  // A cluster that does not answer is taken to end with its Cluster, whoever runs its control plane.
  'reads-an-error-as-the-end-of-a-cluster': {
    breaks: ['no pod is lost without a proof', 'quorum is kept', 'nothing is left'],
    edits: {
      'activities/clusters/ownership.ts': [['      throw error;\n', '      return true;\n']],
    },
  },

  // The name in an orphan's tags is not that of the machine which adopts it.
  'finds-the-machine-of-an-orphan-by-name': {
    breaks: ['no collateral damage'],
    edits: {
      'store/machines.ts': [
        ['return name ? this.read(name, uid) : this.readDeleted(undefined, uid);', 'return undefined;'],
      ],
      'activities/watcher/orphans.ts': [['listed?.metadata.name ?? name', 'name']],
      'activities/watcher/sync.ts': [['listed?.metadata.name ?? instance.name', 'instance.name']],
    },
  },

  'gives-an-orphan-to-two-machines': {
    breaks: ['no instance has two machines'],
    edits: {
      'server/machines/routes.ts': [['if (orphan) await claimOrphan(backend, record);', '']],
    },
  },

  // A create starts at the top after a move, and a delete then undoes only the steps of that run.
  'undoes-only-the-last-run-of-a-create': {
    breaks: ['nothing is left', 'one holder per name'],
    edits: {
      'workflows/create.ts': [['hasRunBefore && hasVersion(5) ? steps : ', '']],
    },
  },

  'lets-an-unchanged-file-undo-an-adoption': {
    breaks: ['replicas change only as asked'],
    edits: {
      'model/pool/replicas.ts': [['if (predatesAdoption(record, given)) {', 'if (false) {']],
    },
  },

  'loses-a-shrink-of-a-terminated-pool': {
    breaks: ['a shrink lowers the replicas'],
    edits: {
      'server/machines/routes.ts': [
        ['if (query.shrink && before.owner) await', 'if (false) await'],
        ['if (record?.owner && query.shrink) await', 'if (false) await'],
      ],
      'model/pool/changes.ts': [
        ["(update.state !== 'deleted' || follows(pool, 5))", "update.state !== 'deleted'"],
      ],
      'workflows/pool/reconciler.ts': [['record.spec.replicas !== replicas &&', 'false &&']],
    },
  },

  // Only the addresses that the machine's own provider lists are avoided, and an adoption takes no lease.
  'leases-the-address-of-an-orphan': {
    breaks: ['no address is used twice'],
    edits: {
      'activities/addresses/index.ts': [
        [
          'survey.next(provider, surveys++ && SURVEY_MS),',
          `providers.get(provider).inventory.next(0).then((inventory) => ({
            holders: [...inventory.values()].flat().map(({ addresses }) => ({ addresses })),
            unknown: [],
          })),`,
        ],
        ['for (const address of addresses.map(canonicalAddress)) {', 'for (const address of []) {'],
      ],
    },
  },
};
