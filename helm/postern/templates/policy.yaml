{{- if ne 1 (list .Values.policy .Values.existingPolicy | compact | len) }}
{{- fail "postern: set exactly one of policy and existingPolicy" }}
{{- end }}
{{- if .Values.policy }}
{{- $parsed := fromYaml .Values.policy }}
{{- if $parsed.Error }}
{{- fail (printf "postern: the policy is not YAML: %s" $parsed.Error) }}
{{- end }}
{{- if and (eq .Values.mode "service") (not $parsed.callers) }}
{{- fail "postern: a service is reached from other pods, so its policy needs `callers:`" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
data:
  {{- dict "policy.yaml" .Values.policy | toYaml | nindent 2 }}
{{- end }}
