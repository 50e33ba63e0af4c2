{{/* Backups have another component, or the services and the disruption budget would take them for servers. */}}
{{- define "zabra.serverLabels" -}}
app.kubernetes.io/name: zabra
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: server
{{- end }}

{{/* The name differs too, since deploy/kubernetes.yaml selects by that alone. */}}
{{- define "zabra.backupLabels" -}}
app.kubernetes.io/name: zabra-backup
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: backup
{{- end }}

{{- define "zabra.peerDomain" -}}
{{ .Release.Name }}-peers.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "zabra.tlsSecret" -}}
{{ .Values.tls.secretName | default (printf "%s-tls" .Release.Name) }}
{{- end }}

{{/* It is empty if there is no such port. */}}
{{- define "zabra.plainPort" -}}
{{ if or (not .Values.tls.enabled) .Values.tls.plainClients }}2181{{ end }}
{{- end }}

{{- define "zabra.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "zabra.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "zabra.config" -}}
{{- $plainPort := include "zabra.plainPort" . }}
{{- $settings := dict "dataDir" "/data" "tickTime" 2000 "quorumListenOnAllIPs" true "metricsProvider.httpPort" 7000 }}
{{- with $plainPort }}{{ $_ := set $settings "clientPort" . }}{{ end }}
{{- range $index := until (int .Values.replicas) }}
  {{- $line := printf "%s-%d.%s:2888:3888" $.Release.Name $index (include "zabra.peerDomain" $) }}
  {{- $_ := set $settings (printf "server.%d" (add1 $index)) (list $line $plainPort | compact | join ";") }}
{{- end }}
{{- if .Values.tls.enabled }}
  {{- $settings = merge $settings (dict
    "secureClientPort" 2281
    "ssl.clientAuth" .Values.tls.clientAuth
    "ssl.keyStore.location" "/tls/tls-combined.pem"
    "ssl.trustStore.location" "/client-ca/ca.crt"
    "client.certReload" true
    "sslQuorum" true
    "ssl.quorum.keyStore.location" "/tls/tls-combined.pem"
    "ssl.quorum.trustStore.location" "/tls/ca.crt"
    "sslQuorumReloadCertFiles" true
    "admin.forceHttps" true) }}
{{- end }}
{{- range $key, $value := .Values.settings }}{{ $_ := set $settings $key $value }}{{ end }}
{{- range $key, $value := $settings }}
{{- /* Helm would print a large number as 4.194304e+06. */}}
{{ $key }}={{ kindIs "string" $value | ternary (toString $value | replace "\\" "\\\\" | replace "\n" "\\n") (toJson $value) }}
{{- end }}
{{- end }}
