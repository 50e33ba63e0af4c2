{{- /* This file makes nothing. It refuses the values that would cost data or a quorum. */}}
{{- range $key, $value := .Values.settings }}
  {{- if regexMatch "(?i)^(data(Log)?Dir|server\\..*|dynamicConfigFile|reconfigEnabled|(secure)?clientPort|admin\\.serverPort|metricsProvider\\.httpPort)$" $key }}
    {{- fail (printf "settings has %s, but the chart decides the folders, the ports and the members." $key) }}
  {{- end }}
{{- end }}

{{- if and .Values.backup.enabled (not .Values.superUser.secretName) }}
  {{- fail "Backups need superUser.secretName, or they would fail as soon as a node has an ACL." }}
{{- end }}

{{- /* Majorities of two lists of voters are sure to overlap only if the lists differ by one server. */}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace .Release.Name }}
  {{- $voters := int (dig "metadata" "annotations" "zabra/voters" .spec.replicas .) }}
  {{- $step := sub (int $.Values.replicas) $voters }}
  {{- if or (gt $step 1) (lt $step -1) }}
    {{- fail (printf "The ensemble has %d voters. Change replicas by one at a time, or two quorums could form." $voters) }}
  {{- end }}
  {{- $updated := int (dig "status" "updatedReplicas" 0 .) }}
  {{- $isSeen := eq (int (dig "status" "observedGeneration" 0 .)) (int .metadata.generation) }}
  {{- if and (ne $step 0) (or (not $isSeen) (lt $updated (int .spec.replicas))) }}
    {{- fail "Some pods still run an earlier configuration. Restart them in turn before you change replicas." }}
  {{- end }}
{{- end }}
