apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "zabra.serverLabels" . | nindent 4 }}
spec:
  selector: {{- include "zabra.serverLabels" . | nindent 4 }}
  ports:
    {{- with include "zabra.plainPort" . }}
    - { name: client, port: {{ . }} }
    {{- end }}
    {{- if .Values.tls.enabled }}
    - { name: client-tls, port: 2281 }
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-peers
  labels: {{- include "zabra.serverLabels" . | nindent 4 }}
spec:
  clusterIP: None
  # No server is ready until the servers have found each other.
  publishNotReadyAddresses: true
  selector: {{- include "zabra.serverLabels" . | nindent 4 }}
  ports:
    - { name: quorum, port: 2888 }
    - { name: election, port: 3888 }
    - { name: admin, port: 8080 }
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "zabra.serverLabels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "zabra.serverLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "zabra.serverLabels" . | nindent 14 }}
    {{- if .Values.backup.enabled }}
    - ports: [{ port: 8080 }]
      from:
        - podSelector:
            matchLabels: {{- include "zabra.backupLabels" . | nindent 14 }}
    {{- end }}
    {{- /* A rule with an empty list would admit everybody, so it is left out. */}}
    {{- with .Values.networkPolicy.clients }}
    - ports: [{ port: 2181 }, { port: 2281 }]
      from: {{ toJson . }}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{ port: 7000 }]
      from: {{ toJson . }}
    {{- end }}
    {{- with .Values.networkPolicy.admins }}
    - ports: [{ port: 8080 }]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
