# Temporal's dynamic configuration. Lists, watchers and the dashboard all query the visibility store.
frontend.namespaceRPS.visibility:
  - value: 100
# A machine's memo is often larger than the default of 2 KiB.
limit.memoSize.warn:
  - value: 65536
# An activity goes to the Temporal worker in the reply to its workflow task, which saves the server work.
system.enableActivityEagerExecution:
  - value: true
