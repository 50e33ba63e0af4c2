apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "zabra.serverLabels" . | nindent 4 }}
data:
  zoo.cfg: | {{- include "zabra.config" . | trim | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "zabra.serverLabels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "zabra.serverLabels" . | nindent 6 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "zabra.serverLabels" . | nindent 4 }}
  annotations:
    # Unlike replicas, this stays when somebody scales the set to 0 for a while.
    zabra/voters: {{ .Values.replicas | quote }}
spec:
  serviceName: {{ .Release.Name }}-peers
  replicas: {{ .Values.replicas }}
  # The first pod cannot become ready alone.
  podManagementPolicy: Parallel
  # With Parallel, a rolling update deletes a healthy pod while another is down, which costs the quorum. So a change
  # restarts nothing by itself: the pods are evicted in turn, and the budget above lets only one be down.
  updateStrategy: { type: OnDelete }
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "zabra.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "zabra.serverLabels" . | nindent 8 }}
      annotations:
        # With this, the set's status counts the pods that have the present zoo.cfg.
        zabra/config: {{ include "zabra.config" . | sha256sum | quote }}
        {{- if .Values.metrics.annotations }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "7000"
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "zabra.pod" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if .Values.separateNodes }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "zabra.serverLabels" . | nindent 18 }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "zabra.serverLabels" . | nindent 14 }}
      containers:
        - name: zabra
          {{- include "zabra.container" . | nindent 10 }}
          # Pod 0 is server 1. Kubernetes turns $$ into $.
          command:
            - bash
            - -ec
            - |
              export ZOO_MY_ID=$$((${HOSTNAME##*-} + 1))
              {{- if .Values.superUser.secretName }}
              : "${SUPER_PASSWORD:?must not be empty}"
              digest=$$(node -p 'crypto.hash("sha1", "super:" + process.env.SUPER_PASSWORD, "base64")')
              export SERVER_JVMFLAGS="-Dzookeeper.DigestAuthenticationProvider.superDigest=super:$digest $SERVER_JVMFLAGS"
              {{- end }}
              exec /entrypoint.sh --log-format json
          env:
            - { name: ZABRA_VARIABLES, value: official }
            - { name: ZOO_DATA_LOG_DIR, value: /data }
            {{- with .Values.superUser.secretName }}
            - name: SUPER_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ quote . }}, key: password }
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            {{- with include "zabra.plainPort" . }}
            - { name: client, containerPort: {{ . }} }
            {{- end }}
            {{- if .Values.tls.enabled }}
            - { name: client-tls, containerPort: 2281 }
            {{- end }}
            - { name: quorum, containerPort: 2888 }
            - { name: election, containerPort: 3888 }
            - { name: admin, containerPort: 8080 }
            - { name: metrics, containerPort: 7000 }
          # The port opens only after a takeover of ZooKeeper's files, which gets ten minutes here.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 300
          # A restart cannot bring a quorum back, so liveness does not ask for one.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: conf, mountPath: /conf }
            {{- if .Values.tls.enabled }}
            - { name: tls, mountPath: /tls }
            - { name: client-ca, mountPath: /client-ca }
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: conf
          configMap: { name: {{ .Release.Name }} }
        {{- if .Values.tls.enabled }}
        - name: tls
          secret: { secretName: {{ include "zabra.tlsSecret" . | quote }}, defaultMode: 288 }
        - name: client-ca
          secret:
            secretName: {{ .Values.tls.clientCaSecretName | default (include "zabra.tlsSecret" .) | quote }}
            items: [{ key: ca.crt, path: ca.crt }]
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.storage.size | quote }} }
