image:
  # Build it from deploy/docker/Dockerfile, and push it where the cluster can pull it.
  repository: zabra
  # The chart's appVersion, if it is empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The number of voters. Change it by one at a time, and restart the pods after each change.
replicas: 3

# Lines for zoo.cfg, which overrule the chart's own. Keep passwords out of here: they would end up in a ConfigMap.
settings: {}
#  jute.maxbuffer: 4194304
#  4lw.commands.whitelist: ruok,mntr

# The memory limit is the server's budget, and Node gives its heap half of it. A CPU limit would cause elections.
resources:
  requests: { cpu: 250m, memory: 512Mi }
  limits: { memory: 512Mi }

# Each server's volume. Kubernetes does not let these change once they are installed.
storage:
  size: 10Gi
  className: ""

# Whether each server needs a node of its own. Turn it off only to try the chart on a small cluster.
separateNodes: true
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}

# These are added to the servers' pods, as for a JAAS file or for JVMFLAGS from a Secret.
env: []
volumes: []
volumeMounts: []

superUser:
  # A Secret whose key `password` becomes the password of the digest user `super`, who skips all ACLs.
  secretName: ""

tls:
  # TLS for clients on port 2281, between the servers, and on the admin port.
  enabled: false
  # A Secret with `tls-combined.pem` (the key and its certificates) and `ca.crt`. It is <release>-tls if this is empty.
  secretName: ""
  # With this, cert-manager fills and renews that Secret. The issuer must give out `ca.crt`, as one of the type CA does.
  issuerRef: {}
  #  name: my-authority
  #  kind: Issuer
  # More names for that certificate.
  dnsNames: []
  # Whether clients must show a certificate: need, want or none.
  clientAuth: need
  # A Secret whose `ca.crt` vouches for clients, if the servers' authority is not to.
  clientCaSecretName: ""
  # Keeps port 2181 open too.
  plainClients: false

# Only the servers may reach the peer ports. Each list holds a NetworkPolicy's peers, and an empty one admits nobody.
networkPolicy:
  enabled: true
  # Every pod in the release's namespace.
  clients:
    - podSelector: {}
  # Every pod in the cluster. The metrics port shows no znodes, and changes nothing.
  scrapers:
    - namespaceSelector: {}
  # Who may reach the admin port, beside the backups.
  admins: []

metrics:
  # The prometheus.io/* annotations on the pods.
  annotations: true
  # For the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}

# Backups need superUser.secretName.
backup:
  enabled: false
  schedule: "17 * * * *"
  keep: 48
  # The chart makes this volume, and leaves it behind when it is uninstalled.
  size: 10Gi
  className: ""
  # A volume of your own, in place of that.
  existingClaim: ""
