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
  "get_*": read
  "list_*": read
  "search_*": read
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
