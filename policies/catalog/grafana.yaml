title: Grafana
read_from:
  - PyPI mcp-grafana 2.1.1
connect:
  command: [uvx, mcp-grafana@2.1.1]
  secrets: [GRAFANA_SERVICE_ACCOUNT_TOKEN]
  env: [GRAFANA_URL]
recognise:
  packages:
    - mcp-grafana
    - grafana/mcp-grafana
    - mcp/grafana
  tools:
    - [search_dashboards, get_dashboard_by_uid, list_datasources]

risk:
  alerting_manage_routing: read
  alerting_rules_read: read
  alerting_silences_read: read
  analyze_loki_labels: read
  check_datasources_health: read
  diff_tempo_traces: read
  generate_deeplink: read
  get_alert_group: read
  get_annotation_tags: read
  get_annotations: read
  get_assertions: read
  get_current_oncall_users: read
  get_dashboard_by_uid: read
  get_dashboard_panel_queries: read
  get_dashboard_property: read
  get_dashboard_summary: read
  get_datasource: read
  get_doc: read
  get_incident: read
  get_oncall_shift: read
  get_panel_image: read
  get_plugin: read
  get_snapshot: read
  get_tempo_trace: read
  get_tempo_traceql_docs: read
  grafana_api_request: read
  list_alert_groups: read
  list_dashboard_versions: read
  list_datasources: read
  list_incident_custom_fields: read
  list_incidents: read
  list_loki_label_names: read
  list_loki_label_values: read
  list_oncall_schedules: read
  list_oncall_teams: read
  list_oncall_users: read
  list_prometheus_label_names: read
  list_prometheus_label_values: read
  list_prometheus_metric_metadata: read
  list_prometheus_metric_names: read
  list_provisioning_repositories: read
  list_pyroscope_label_names: read
  list_pyroscope_label_values: read
  list_pyroscope_profile_types: read
  list_snapshots: read
  list_tempo_attribute_names: read
  list_tempo_attribute_values: read
  query_loki_logs: read
  query_loki_patterns: read
  query_loki_stats: read
  query_prometheus: read
  query_prometheus_histogram: read
  query_pyroscope: read
  query_tempo_metrics: read
  search_dashboards: read
  search_docs: read
  search_folders: read
  search_plugin_information: read
  search_tempo_traces: read
  suggest_loki_alloy_label_config: read
  user_info: read
  validate_provisioning_file: read

  add_activity_to_incident: write
  alerting_routing_write: write
  alerting_rules_write: write
  alerting_silences_write: write
  create_annotation: write
  create_datasource: write
  create_folder: write
  create_incident: write
  create_snapshot: write
  update_alert_group: write
  update_annotation: write
  update_dashboard: write
  update_datasource: write
  update_incident: write

  delete_annotation: danger
  delete_snapshot: danger
  install_plugin: danger

rules:
  - name: api-write
    tools: [grafana_api_request]
    when: 'has(args.method) && args.method != "GET" || has(args.headers)'
    risk: write
  - name: api-delete
    tools: [grafana_api_request]
    when: 'has(args.method) && args.method.matches("(?i)delete")'
    risk: danger
  - name: api-reaches-secrets-or-a-data-source
    tools: [grafana_api_request]
    when: >-
      args.endpoint.matches("(?i)admin|auth|token|secret|sso|proxy|resources|alertmanager")
      || args.endpoint.matches("(?i)contact-points|receivers|^[^?]*%")
    risk: write
  - name: api-changes-access
    tools: [grafana_api_request]
    when: >-
      has(args.method) && args.method != "GET"
      && args.endpoint.matches("(?i)admin|auth|token|serviceaccounts|permissions|access-control")
    axis: secrets_identity
  - name: contact-points-hold-webhook-addresses
    tools: [alerting_manage_routing]
    when: 'args.operation.startsWith("get_contact_point")'
    risk: write
  - name: short-links-are-stored
    tools: [generate_deeplink]
    when: 'has(args.shorten) && args.shorten != false'
    risk: write
  - name: deletes-an-alert-rule
    tools: [alerting_rules_write]
    when: 'args.operation == "delete"'
    risk: danger
  - name: changes-the-installation
    tools: [install_plugin, create_datasource, update_datasource]
    axis: infrastructure
