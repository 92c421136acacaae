# Secrets go into the folder `secrets` beside this file, readable by the user 1000.
listen: 0.0.0.0:7400
workerListen: 0.0.0.0:7401
temporal:
  uiUrl: http://127.0.0.1:8233
providers:
  # Replace it with yours. `local` cannot be used here: its instances would live in one Temporal worker's container.
  one: { type: opennebula, endpoint: 'https://one.example:2633/RPC2', auth: { secret: one-auth } }
