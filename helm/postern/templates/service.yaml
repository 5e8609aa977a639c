{{- if eq .Values.mode "service" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "postern.selector" . | nindent 4 }}
  ports:
    - name: mcp
      port: {{ .Values.ports.agent }}
      targetPort: mcp
      appProtocol: {{ if .Values.service.tlsSecret }}https{{ else }}http{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "postern.metadata" . | nindent 2 }}
spec:
  {{- /* The state is one SQLite file on a ReadWriteOnce volume. */}}
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "postern.labels" . | nindent 8 }}
      {{- with .Values.service.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "postern.name" . | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- include "postern.podSecurity" . | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.service.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.service.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      containers:
        - {{ include "postern.container" . | nindent 10 | trim }}
      volumes:
        {{- include "postern.volumes" . | nindent 8 }}
{{- end }}
