# For kubectl, not for tenure: the account that Tenure uses in a cluster, with all that it needs and no more.
apiVersion: v1
kind: ServiceAccount
metadata: { name: tenure, namespace: kube-system }
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: tenure-token
  namespace: kube-system
  annotations: { kubernetes.io/service-account.name: tenure }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: tenure }
rules:
  # Which cluster this is.
  - { apiGroups: [''], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }
  # Nodes. `create` proves in a dry run that a fence is in force, and gives the etcd member of an RKE2 or k3s
  # server that never registered the Node through which it is removed.
  - { apiGroups: [''], resources: [nodes], verbs: [get, list, watch, patch, delete, create] }
  # The drain.
  - { apiGroups: [''], resources: [pods], verbs: [list, watch] }
  - { apiGroups: [''], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [apps], resources: [daemonsets], verbs: [get] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch] }
  # Volumes that have to detach.
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch] }
  - { apiGroups: [''], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get] }
  # Only for `servingCertificates: approve`.
  - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, watch] }
  - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update] }
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [kubernetes.io/kubelet-serving]
    verbs: [approve]
  # The fence. Whoever writes a policy that reads ConfigMaps must be allowed to get them all.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [tenure-fence]
    verbs: [create, patch]
  - { apiGroups: [''], resources: [configmaps], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: tenure, namespace: kube-system }
rules:
  # Join tokens, and the node passwords of RKE2 and k3s. kubeadm needs neither list nor watch.
  - { apiGroups: [''], resources: [secrets], verbs: [create, get, delete, list, watch] }
  # The list of fenced hosts.
  - { apiGroups: [''], resources: [configmaps], resourceNames: [tenure-fence], verbs: [create, patch] }
  # The turn to change etcd's members.
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create] }
  - {
      apiGroups: [coordination.k8s.io],
      resources: [leases],
      resourceNames: [tenure-etcd],
      verbs: [get, delete],
    }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: tenure, namespace: kube-node-lease }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: tenure }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure }
subjects: [{ kind: ServiceAccount, name: tenure, namespace: kube-system }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: tenure, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenure }
subjects: [{ kind: ServiceAccount, name: tenure, namespace: kube-system }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: tenure, namespace: kube-node-lease }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenure }
subjects: [{ kind: ServiceAccount, name: tenure, namespace: kube-system }]
