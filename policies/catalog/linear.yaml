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
  "list_*": read
  search_documentation: read

  add_comment: write
  "create_*": write
  "save_*": write
  share_issue: write
  submit_diff_review: write
  "update_*": write

  "delete_*": danger
  merge_diff: danger
