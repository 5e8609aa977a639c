{{- $state := .Values.state }}
{{- if ne 1 (list $state.size $state.existingClaim $state.claimTemplate | compact | len) }}
{{- fail "postern: proposals and the record need a durable volume; set exactly one of state.size, state.existingClaim and state.claimTemplate" }}
{{- end }}
{{- if and $state.claimTemplate (eq .Values.mode "service") }}
{{- fail "postern: state.claimTemplate is for a sidecar in a StatefulSet; a service takes state.size or state.existingClaim" }}
{{- end }}
{{- if $state.size }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $state.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote $state.size }}
{{- end }}
