# Three servers. Clients connect to zabra:2181. Set `image` to one built from docker/Dockerfile.
# The chart in helm/ is the advised way: it adds TLS, a NetworkPolicy and backups.
apiVersion: v1
kind: Service
metadata:
  name: zabra
  labels: { app.kubernetes.io/name: zabra }
spec:
  selector: { app.kubernetes.io/name: zabra }
  ports:
    - { name: client, port: 2181 }
---
apiVersion: v1
kind: Service
metadata:
  name: zabra-peers
  labels: { app.kubernetes.io/name: zabra }
spec:
  clusterIP: None
  # No server is ready until the servers have found each other.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: zabra }
  ports:
    - { name: quorum, port: 2888 }
    - { name: election, port: 3888 }
    - { name: admin, port: 8080 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: zabra
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: zabra }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: zabra
spec:
  serviceName: zabra-peers
  replicas: 3
  # The first pod cannot become ready alone.
  podManagementPolicy: Parallel
  # With Parallel, a rolling update deletes a healthy pod while another is down, which costs the quorum. So a change
  # restarts nothing by itself: evict the pods in turn, as docs/deployment.md shows, and the budget above keeps two up.
  updateStrategy: { type: OnDelete, rollingUpdate: null }
  minReadySeconds: 5
  selector:
    matchLabels: { app.kubernetes.io/name: zabra }
  template:
    metadata:
      labels: { app.kubernetes.io/name: zabra }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app.kubernetes.io/name: zabra }
      containers:
        - name: zabra
          image: zabra:0.1.0
          # Pod zabra-0 is server 1. Kubernetes turns $$ into $.
          command: [bash, -c, "ZOO_MY_ID=$$((${HOSTNAME##*-} + 1)) exec /entrypoint.sh --log-format json"]
          env:
            - name: ZOO_SERVERS
              value: >-
                server.1=zabra-0.zabra-peers:2888:3888;2181
                server.2=zabra-1.zabra-peers:2888:3888;2181
                server.3=zabra-2.zabra-peers:2888:3888;2181
            - { name: ZOO_DATA_LOG_DIR, value: /data }
            - { name: ZOO_CFG_EXTRA, value: quorumListenOnAllIPs=true }
          ports:
            - { name: client, containerPort: 2181 }
            - { name: quorum, containerPort: 2888 }
            - { name: election, containerPort: 3888 }
            - { name: admin, containerPort: 8080 }
          # The port opens only after a takeover of ZooKeeper's files, which gets ten minutes here.
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 300
          # A restart cannot bring a quorum back, so liveness does not ask for one.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 2
          # The limit is the memory budget, and Node gives its heap half of it. Neither needs a flag.
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: conf, mountPath: /conf }
      volumes:
        - { name: conf, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
