title: Sentry
read_from:
  - npm @sentry/mcp-server 0.36.0
  - getsentry/sentry-mcp 0.37.0 at 4a109327
connect:
  command: [npx, -y, "@sentry/mcp-server@0.36.0"]
  secrets: [SENTRY_ACCESS_TOKEN]
recognise:
  hosts: [mcp.sentry.dev]
  packages:
    - "@sentry/mcp-server"
    - sentry-mcp
  tools:
    - [execute_sentry_tool]
    - [find_organizations, get_sentry_resource]
    - [find_organizations, get_issue_details]
    - [list_issues, list_issue_events, get_event]
timeout: 5m

risk:
  execute_sentry_tool: read
  execute_tool: read
  "find_*": read
  find_alert_rules: read
  find_dashboards: read
  find_dsns: read
  find_monitors: read
  find_organizations: read
  find_projects: read
  find_releases: read
  find_teams: read
  find_uptime_monitors: read
  "get_*": read
  get_ai_conversation_details: read
  get_alert_rule: read
  get_dashboard_details: read
  get_doc: read
  get_event: read
  get_event_attachment: read
  get_event_stacktrace: read
  get_issue: read
  get_issue_activity: read
  get_issue_breadcrumbs: read
  get_issue_details: read
  get_issue_tag_values: read
  get_issue_user_reports: read
  get_latest_base_snapshot: read
  get_monitor_details: read
  get_profile: read
  get_profile_details: read
  get_release_details: read
  get_replay_details: read
  get_sentry_resource: read
  get_snapshot: read
  get_snapshot_image: read
  get_span_details: read
  get_trace_details: read
  get_uptime_monitor_details: read
  "list_*": read
  list_issue_events: read
  list_issues: read
  "search_*": read
  search_ai_conversations: read
  search_docs: read
  search_events: read
  search_issue_events: read
  search_issues: read
  search_sentry_tools: read
  search_tools: read
  whoami: read

  add_issue_note: write
  add_team_to_project: write
  analyze_issue_with_seer: write
  "create_*": write
  onboarding_status_update: write
  "update_*": write

  "delete_*": danger
  remove_team_from_project: danger
  use_sentry: danger

rules:
  - name: changes-keys-or-access
    tools: [create_dsn, update_dsn, add_team_to_project, remove_team_from_project]
    axis: secrets_identity

runs:
  execute_sentry_tool: {tool: name, arguments: arguments}
  execute_tool: {tool: name, arguments: arguments}
