{{- if .Values.metrics.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ merge (dict) .Values.metrics.podMonitor.labels (include "zabra.serverLabels" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels: {{- include "zabra.serverLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # The rules in deploy/prometheus need one job for each ensemble, with a name that starts with zabra.
      relabelings:
        - { action: replace, targetLabel: job, replacement: "zabra/{{ .Release.Namespace }}/{{ .Release.Name }}" }
{{- end }}
