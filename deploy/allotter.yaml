# Allotter as a secondary scheduler. docs/kubernetes.md says how to build the image.
apiVersion: v1
kind: Namespace
metadata:
  name: allotter
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allotter
  namespace: allotter
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allotter
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction, events]
    verbs: [create]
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
  # Devices: it puts a finalizer on a claim, and allocates it. `binding` is needed from Kubernetes 1.36.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch]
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
    resourceNames: [allotter]
    verbs: [get, update]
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
kind: ConfigMap
metadata:
  name: allotter
  namespace: allotter
data:
  # The files are read again when they change.
  reservations.toml: |
    time_zone = "UTC"
  tenants.toml: |
    preempt = ["reclaim"]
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
      containers:
        - name: allotter
          image: allotter:0.1.0
          args:
            - kube
            - --queue=easy
            - --reservations=/etc/allotter/reservations.toml
            # Add this to share the cluster among namespaces:
            # - --tenants=/etc/allotter/tenants.toml
            - --listen=0.0.0.0:8080
          ports:
            - { name: http, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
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
          configMap: { name: allotter }
