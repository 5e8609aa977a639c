title: Linear
read_from:
  - mcp.linear.app, which has no versions, from its users' published configurations
connect:
  url: https://mcp.linear.app/mcp
  secrets: [LINEAR_API_KEY]
recognise:
  hosts: [mcp.linear.app]
  tools:
    - [list_issues, list_issue_statuses, list_teams]
    - [list_issues, save_issue]
    - [list_issues, get_issue, create_issue, add_comment]

risk:
  "get_*": read
  get_attachment: read
  get_document: read
  get_issue: read
  get_issue_status: read
  get_milestone: read
  get_project: read
  get_status_updates: read
  get_team: read
  get_user: read
  "list_*": read
  list_comments: read
  list_cycles: read
  list_documents: read
  list_initiatives: read
  list_issue_labels: read
  list_issue_statuses: read
  list_issues: read
  list_milestones: read
  list_project_labels: read
  list_projects: read
  list_teams: read
  list_users: read
  search_documentation: read

  add_comment: write
  "create_*": write
  "save_*": write
  share_issue: write
  submit_diff_review: write
  "update_*": write

  "delete_*": danger
  merge_diff: danger

previews:
  add_comment: {text: [body]}
  create_issue: {text: [title, description]}
  update_issue: {text: [title, description]}
