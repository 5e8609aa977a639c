title: Kubernetes
read_from:
  - npm kubernetes-mcp-server 0.0.67
connect:
  command: [npx, -y, "kubernetes-mcp-server@0.0.67"]
recognise:
  packages:
    - kubernetes-mcp-server
    - quay.io/containers/kubernetes_mcp_server
  tools:
    - [pods_list, resources_get, resources_list]

risk:
  events_list: read
  helm_list: read
  namespaces_list: read
  nodes_log: read
  nodes_stats_summary: read
  nodes_top: read
  pods_get: read
  pods_list: read
  pods_list_in_namespace: read
  pods_log: read
  pods_top: read
  projects_list: read
  resources_get: read
  resources_list: read
  resources_scale: read

  configuration_view: write
  resources_create_or_update: write

  helm_install: danger
  helm_uninstall: danger
  pods_delete: danger
  pods_exec: danger
  pods_run: danger
  resources_delete: danger

rules:
  - name: returns-secrets
    tools: [resources_get, resources_list]
    when: 'args.kind.matches("(?i)secret")'
    risk: write
  - name: scales
    tools: [resources_scale]
    when: 'has(args.scale)'
    risk: write
    axis: infrastructure
  - name: changes-the-cluster
    tools:
      [resources_create_or_update, resources_delete, pods_run, pods_delete, helm_install,
       helm_uninstall]
    axis: infrastructure
  - name: applies-secrets-or-access
    tools: [resources_create_or_update]
    when: 'args.resource.matches("kind\\W+(Secret|ServiceAccount|(Cluster)?Role)")'
    axis: secrets_identity
  - name: deletes-secrets-or-access
    tools: [resources_delete]
    when: 'args.kind.matches("(?i)secret|serviceaccount|role")'
    axis: secrets_identity

arguments:
  pods_exec: {commands: [command]}
