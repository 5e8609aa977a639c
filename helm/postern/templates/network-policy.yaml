{{- $network := .Values.networkPolicy }}
{{- if $network.enabled }}
{{- $ingress := $network.ingress }}
{{- if eq .Values.mode "service" }}
{{- $ingress = append $ingress (dict "from" $network.agents "ports" (list (dict "port" .Values.ports.agent))) }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
{{- $ingress = append $ingress (dict "from" $network.scrapers "ports" (list (dict "port" .Values.ports.operator))) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $network.egress }}, Egress{{ end }}]
  {{- with $ingress }}
  ingress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $network.egress }}
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
