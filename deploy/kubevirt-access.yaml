# All that the harvester and kubevirt providers need, in the namespace of their VMs:
#   kubectl apply --namespace NAMESPACE --filename kubevirt-access.yaml
# Bind the role tenure-catalog also in any other namespace that has images or networks for them.
apiVersion: v1
kind: ServiceAccount
metadata: { name: tenure-vms }
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: tenure-vms-token
  annotations: { kubernetes.io/service-account.name: tenure-vms }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: tenure-vms }
rules:
  - { apiGroups: [''], resources: [namespaces], verbs: [get] }
  - { apiGroups: [''], resources: [secrets], verbs: [get, list, create, patch, delete] }
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list, patch, delete] }
  - { apiGroups: [cdi.kubevirt.io], resources: [datavolumes], verbs: [get, list, patch, delete] }
  - { apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [get, list, create, patch, delete] }
  - { apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [get, list, patch, delete] }
  - {
      apiGroups: [subresources.kubevirt.io],
      resources: [virtualmachineinstances/softreboot, virtualmachines/start],
      verbs: [update],
    }
  # A guest's console is the log of a container in its pod.
  - { apiGroups: [''], resources: [pods], verbs: [list] }
  - { apiGroups: [''], resources: [pods/log], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: tenure-catalog }
rules:
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get] }
  - { apiGroups: [cdi.kubevirt.io], resources: [datasources], verbs: [get] }
  - { apiGroups: [harvesterhci.io], resources: [virtualmachineimages], verbs: [get, list] }
  - { apiGroups: [k8s.cni.cncf.io], resources: [network-attachment-definitions], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: tenure-vms }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenure-vms }
subjects: [{ kind: ServiceAccount, name: tenure-vms }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: tenure-catalog }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-catalog }
subjects: [{ kind: ServiceAccount, name: tenure-vms }]
