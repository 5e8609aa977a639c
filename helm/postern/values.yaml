# `sidecar`: your chart depends on this one and passes its pod through "postern.inject".
# `service`: Postern runs by itself, and the policy's `callers:` says who may use it.
mode: sidecar

image:
  # Required: where you pushed the image built from the Dockerfile.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # Outranks the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Set one of these two. An edit to the ConfigMap takes effect with no restart.
# The text of the policy, as from `--set-file policy=policy.yaml`.
policy: ""
# A ConfigMap that someone else manages, with the key policy.yaml.
existingPolicy: ""

# Kept beside `policy`. The text of the lock file, as from `--set-file lock=policy.lock`.
lock: ""
# The files that `policy` includes, by name.
includes: {}

# Where proposals and the record are kept. Set exactly one of size, existingClaim and claimTemplate.
state:
  # Create a claim of this size. It outlives the release.
  size: ""
  storageClass: ""
  existingClaim: ""
  # For a sidecar in a StatefulSet: the name of one of its volumeClaimTemplates.
  claimTemplate: ""

# Names of Secrets. Each is mounted in Postern alone, at /run/secrets/postern/NAME/.
secrets: []

# For callers whose claims name none. A sidecar's run is otherwise its Job, or else its pod.
profile: ""
run: ""

# Give a sidecar, and not the agent, a token for the Kubernetes API. A service always has one.
apiToken: false

# More for Postern's container. These volumes are its alone: to share a folder with the agent,
# declare the volume in your own pod and only mount it here.
env: []
volumes: []
volumeMounts: []

resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 512Mi}

ports:
  agent: 7411
  operator: 7412

# Used when mode is `service`.
service:
  # A kubernetes.io/tls Secret. Without one, callers' tokens cross the cluster's network in the clear.
  tlsSecret: ""
  # Host names that agents use, beyond the Service's own.
  hosts: []
  clusterDomain: cluster.local
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

networkPolicy:
  enabled: true
  # Peers that may reach a service. The default is every pod in the namespace.
  agents:
    - podSelector: {}
  # Peers that may scrape metrics.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # More rules. Nothing else gets in, so an agent that serves a port needs one.
  ingress: []
  # With any rule here, the pod reaches only these and the cluster's DNS.
  egress: []

# Needs the Prometheus operator. Opens the operator listener beyond loopback.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
