{{- define "agent.pod" -}}
metadata:
  labels:
    app: {{ .Release.Name }}
spec:
  containers:
    - name: agent
      image: {{ .Values.image }}
      env:
        - {name: MCP_URL, value: "http://127.0.0.1:{{ .Values.postern.ports.agent }}/mcp"}
      securityContext:
        runAsUser: 1000
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  # One pod at a time can hold the state's volume. For more replicas, use a StatefulSet.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    {{- include "postern.inject" (list .Subcharts.postern (include "agent.pod" .)) | nindent 4 }}
