apiVersion: v1
kind: ServiceAccount
metadata:
  name: allotter
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allotter
rules:
  # It places pods on nodes.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # It binds pods, evicts victims, and tells of both.
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction, events]
    verbs: [create]
  # A pod's status says why it waits.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # A Job's deadline is its pods' limit.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  # Victims are counted against their budgets before any is evicted.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Pod affinity may select namespaces by their labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # Volumes: it chooses one for a claim, or names the node for a provisioner.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [list, watch]
  # A volume that is still attached counts against its node's limit.
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch]
  # Devices: it puts a finalizer on a claim, and allocates it. `binding` is needed from Kubernetes 1.36.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  # A rule may taint devices.
  - apiGroups: [resource.k8s.io]
    resources: [devicetaintrules]
    verbs: [list, watch]
  # It makes a claim for an extended resource that a DRA driver serves.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create]
  # Pod groups and workloads say which pods are a gang.
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [workloads, podgroups]
    verbs: [list, watch]
  # Volcano's controllers wait for the scheduler to set a group's phase.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, podgroups/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: allotter
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: allotter }
subjects:
  - { kind: ServiceAccount, name: allotter, namespace: {{ .Release.Namespace }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allotter
  namespace: {{ .Release.Namespace }}
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ quote .Values.schedulerName }}]
    verbs: [get, update]
  # It keeps its state in a ConfigMap that it creates itself, so that no upgrade resets it.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["{{ .Values.schedulerName }}-state"]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allotter
  namespace: {{ .Release.Namespace }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: allotter }
subjects:
  - { kind: ServiceAccount, name: allotter, namespace: {{ .Release.Namespace }} }
