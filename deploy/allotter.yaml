# Allotter as a secondary scheduler. docs/kubernetes.md says how to build the image.
# `cargo xtask chart --write` renders this file from deploy/chart.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: allotter
# No class but the system's own may be higher, so no workload preempts its scheduler.
value: 1000000000
description: For the pods of the Allotter scheduler itself.
---
apiVersion: v1
kind: Namespace
metadata:
  name: allotter
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: allotter
  namespace: allotter
spec:
  # Unlike a least number of pods, this lets a node be drained when there is only one replica.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: allotter }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allotter
  namespace: allotter
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: allotter-defaults
  namespace: allotter
data:
  # An upgrade overwrites these. Put your own files in a ConfigMap named `allotter`, whose keys win.
  # The files are read again when they change.
  reservations.toml: |
    time_zone = "UTC"
  tenants.toml: |
    preempt = ["reclaim", "global-priority"]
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
  - { kind: ServiceAccount, name: allotter, namespace: allotter }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allotter
  namespace: allotter
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["allotter"]
    verbs: [get, update]
  # It keeps its state in a ConfigMap that it creates itself, so that no upgrade resets it.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["allotter-state"]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allotter
  namespace: allotter
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: allotter }
subjects:
  - { kind: ServiceAccount, name: allotter, namespace: allotter }
---
apiVersion: v1
kind: Service
metadata:
  name: allotter
  namespace: allotter
  labels: { app.kubernetes.io/name: allotter }
spec:
  selector: { app.kubernetes.io/name: allotter }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: allotter
  namespace: allotter
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: allotter }
  template:
    metadata:
      labels: { app.kubernetes.io/name: allotter }
    spec:
      serviceAccountName: allotter
      priorityClassName: allotter
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: { app.kubernetes.io/name: allotter }
      containers:
        - name: allotter
          image: "allotter:0.1.0"
          args:
            - kube
            - --scheduler-name=allotter
            - --queue=easy
            - --reservations=/etc/allotter/reservations.toml
            - --tenants=/etc/allotter/tenants.toml
            - --listen=0.0.0.0:8080
          ports:
            - { name: http, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: files, mountPath: /etc/allotter, readOnly: true }
      volumes:
        - name: files
          projected:
            # A later source overwrites an earlier one, so the operator's files win.
            sources:
              - configMap: { name: allotter-defaults }
              - configMap: { name: allotter, optional: true }
