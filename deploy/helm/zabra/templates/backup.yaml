{{- if .Values.backup.enabled }}
{{- $scheme := .Values.tls.enabled | ternary "https" "http" }}
{{- $urls := list }}
{{- range until (int .Values.replicas) }}
  {{- $urls = append $urls (printf "%s://%s-%d.%s:8080" $scheme $.Release.Name . (include "zabra.peerDomain" $)) }}
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-backup
  labels: {{- include "zabra.backupLabels" . | nindent 4 }}
spec:
  schedule: {{ quote .Values.backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # A job that hangs would hold up all later ones.
      activeDeadlineSeconds: 3000
      template:
        metadata:
          labels: {{- include "zabra.backupLabels" . | nindent 12 }}
        spec:
          {{- include "zabra.pod" . | nindent 10 }}
          restartPolicy: Never
          containers:
            # It loads each backup to check it, and so needs as much memory as a server.
            - name: backup
              {{- include "zabra.container" . | nindent 14 }}
              command:
                - zabra
                - backup
                - /backups
                - --keep={{ int .Values.backup.keep }}
                - --metrics-file=/backups/zabra-backup.prom
                - --admin={{ join "," $urls }}
                - --user=super
                {{- if .Values.tls.enabled }}
                - --trust-store=/tls/ca.crt
                {{- end }}
              env:
                - name: ZABRA_ADMIN_PASSWORD
                  valueFrom:
                    secretKeyRef: { name: {{ quote .Values.superUser.secretName }}, key: password }
              volumeMounts:
                - { name: backups, mountPath: /backups }
                {{- if .Values.tls.enabled }}
                - { name: tls, mountPath: /tls }
                {{- end }}
          volumes:
            - name: backups
              persistentVolumeClaim:
                claimName: {{ .Values.backup.existingClaim | default (printf "%s-backups" .Release.Name) | quote }}
            {{- if .Values.tls.enabled }}
            - name: tls
              secret:
                secretName: {{ include "zabra.tlsSecret" . | quote }}
                items: [{ key: ca.crt, path: ca.crt }]
            {{- end }}
{{- if not .Values.backup.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-backups
  labels: {{- include "zabra.backupLabels" . | nindent 4 }}
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.backup.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ .Values.backup.size | quote }} }
{{- end }}
{{- end }}
