# The scheduler's image. docs/kubernetes.md says how to build it.
image: allotter:0.1.0

# How many pods to run. One leads, and the others stand by.
replicas: 2

# The `schedulerName` of the pods to place. It also names the lease, and the ConfigMap `<schedulerName>-state`.
schedulerName: allotter

# The queue: fifo, greedy, easy or conservative.
queue: easy

# Further arguments of `allotter kube`, such as `--placement=first-fit`.
extraArgs: []

# The requests and limits of the scheduler's container.
resources:
  requests:
    cpu: 100m
    memory: 128Mi

# The labels of the nodes on which the scheduler itself may run.
nodeSelector: {}

# The taints that the scheduler's own pods tolerate.
tolerations: []

# The reservations file, unless your own ConfigMap `allotter` has the key `reservations.toml`.
reservations: |
  time_zone = "UTC"

# The tenants file, unless your own ConfigMap `allotter` has the key `tenants.toml`.
tenants: |
  preempt = ["reclaim", "global-priority"]

# Whether to render the Namespace, for a plain manifest. With Helm, use `--create-namespace` instead.
createNamespace: false
