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

tolerations:
  - { key: nvidia.com/gpu, operator: Exists }

tls:
  # The chart makes an authority, and each pod issues its own certificate as it starts. Root on any of the nodes
  # can then get the authority's key. With false, the certificates are those below, from `fleetramp certs issue`.
  generate: true
  coordinatorSecret: fleetramp-coordinator
  adminSecret: fleetramp-admin
  workerHostPath: /etc/fleetramp/worker-tls

coordinator:
  storage: 20Gi
  # These are more flags of `fleetramp coordinator`.
  args: []
  resources: {}

worker:
  # With NVIDIA's GPU Operator, {nvidia.com/gpu.present: "true"} chooses the GPU nodes.
  nodeSelector: {}
  # The default is "nvidia" if the cluster has such a class.
  runtimeClassName: ""
  # These are more flags of `fleetramp worker`.
  args: []

# A passive check runs beside each worker. It marks its node, and clears a mark that it made once it can see that
# the fault is gone. Other marks wait for a person.
check:
  enabled: true
  intervalSeconds: 300
  # These are more flags of `fleetramp check`, such as ["--expect=model=H100,count=8"].
  args: []

ramp:
  # An upgrade with a name that no Job has yet starts a Job, which loads the nodes.
  name: ""
  # This is a host list. The default is every node that has a worker's pod.
  nodes: ""
  storage: 5Gi
  # These are more flags of `fleetramp ramp`.
  args: [--profile=quick]

# A CronJob ramps the nodes that have gone untested longest.
routine:
  # This is a schedule such as "0 3 * * *". Without one, there is no CronJob.
  schedule: ""
  # This is the budget of each run.
  nodes: 32
  deadline: 20m
  # These are more flags of `fleetramp ramp`.
  args: [--profile=quick]
