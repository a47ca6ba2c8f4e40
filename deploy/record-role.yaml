# What a recorder of the cluster needs. It only reads. Bind the role to whoever records.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allotter-record
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # A Job's deadline is its pods' limit.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  # Devices that pods claim count as GPUs too.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims]
    verbs: [list, watch]
  # Pod groups and workloads say which pods are a gang.
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [workloads, podgroups]
    verbs: [list, watch]
