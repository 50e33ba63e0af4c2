{{- if and .Values.tls.enabled .Values.tls.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "zabra.serverLabels" . | nindent 4 }}
spec:
  secretName: {{ include "zabra.tlsSecret" . | quote }}
  issuerRef: {{ toJson .Values.tls.issuerRef }}
  commonName: {{ .Release.Name }}
  dnsNames:
    - "*.{{ include "zabra.peerDomain" . }}"
    - {{ .Release.Name }}
    - {{ .Release.Name }}.{{ .Release.Namespace }}
    - {{ .Release.Name }}.{{ .Release.Namespace }}.svc
    {{- range .Values.tls.dnsNames }}
    - {{ quote . }}
    {{- end }}
  # A server shows it both when it is dialled and when it dials.
  usages: [digital signature, key encipherment, server auth, client auth]
  additionalOutputFormats: [{ type: CombinedPEM }]
{{- end }}
