image:
  # Build deploy/Containerfile, and push it to where the nodes can pull it.
  repository: fleetramp
  # The default is the chart's appVersion.
  tag: ""
  pullSecrets: []

# With "drain", a node with a confirmed failure gets a taint and a condition. With "log", the service account may
# only list the nodes.
action: log
# This share of the nodes, in percent, may have the taint at once. It is never fewer than two nodes.
maxDrained: 5

# The coordinator's store and the ramps' reports each get a volume of this class. The default is the cluster's
# default class. If it has none, they last only as long as their pods.
storageClass: ""

tls:
  # The chart makes an authority, and each pod issues its own certificate as it starts. Root on any of the nodes
  # can then get the authority's key. With false, the certificates are those below, from `fleetramp certs issue`.
  generate: true
  coordinatorSecret: fleetramp-coordinator
  adminSecret: fleetramp-admin
  workerHostPath: /etc/fleetramp/worker-tls

coordinator:
  storage: 20Gi
  # More flags of `fleetramp coordinator`.
  args: []
  resources: {}

worker:
  # With NVIDIA's GPU Operator, {nvidia.com/gpu.present: "true"} chooses the GPU nodes.
  nodeSelector: {}
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists }
  # The default is "nvidia" if the cluster has such a class.
  runtimeClassName: ""
  # More flags of `fleetramp worker`.
  args: []

# A passive check runs beside each worker. It marks its node, and clears it again once it is repaired.
check:
  enabled: true
  intervalSeconds: 300
  # More flags of `fleetramp check`, such as ["--expect=model=H100,count=8"].
  args: []

# Each install or upgrade with this enabled starts one Job, which loads every node that has a worker.
ramp:
  enabled: false
  storage: 5Gi
  # More flags of `fleetramp ramp`.
  args: [--profile=quick]
