# Temporal's dynamic configuration. Lists, watchers and the dashboard all query the visibility store.
frontend.namespaceRPS.visibility:
  - value: 100
