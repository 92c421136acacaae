# A machine whose create can never finish, as on a network without DHCP.
apiVersion: tenure/v1
kind: Machine
metadata:
  name: stuck
spec:
  provider: local
  instance: { network: none, shutdownDelay: 5s }
