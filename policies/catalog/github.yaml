title: GitHub
read_from:
  - github/github-mcp-server at 64a49f34
  - npm @modelcontextprotocol/server-github 2025.4.8
connect:
  url: https://api.githubcopilot.com/mcp/
  secrets: [GITHUB_PERSONAL_ACCESS_TOKEN]
recognise:
  hosts: [api.githubcopilot.com]
  packages:
    - github-mcp-server
    - ghcr.io/github/github-mcp-server
    - "@modelcontextprotocol/server-github"
    - mcp-server-github
    - mcp/github
  tools:
    - [create_pull_request, merge_pull_request]
    - [get_file_contents, search_repositories]
    - [issue_read, list_issues]

risk:
  actions_get: read
  actions_list: read
  find_duplicate: read
  "get_*": read
  get_code_quality_finding: read
  get_code_scanning_alert: read
  get_commit: read
  get_dependabot_alert: read
  get_discussion: read
  get_discussion_comments: read
  get_file_blame: read
  get_file_contents: read
  get_gist: read
  get_global_security_advisory: read
  get_issue: read
  get_job_logs: read
  get_label: read
  get_latest_release: read
  get_me: read
  get_notification_details: read
  get_pull_request: read
  get_pull_request_comments: read
  get_pull_request_files: read
  get_pull_request_reviews: read
  get_pull_request_status: read
  get_release_by_tag: read
  get_repository_tree: read
  get_tag: read
  get_team_members: read
  get_teams: read
  issue_dependency_read: read
  issue_read: read
  "list_*": read
  list_branches: read
  list_code_scanning_alerts: read
  list_commits: read
  list_dependabot_alerts: read
  list_discussion_categories: read
  list_discussions: read
  list_gists: read
  list_global_security_advisories: read
  list_issue_fields: read
  list_issue_types: read
  list_issues: read
  list_label: read
  list_notifications: read
  list_org_repository_security_advisories: read
  list_pull_requests: read
  list_releases: read
  list_repository_collaborators: read
  list_repository_security_advisories: read
  list_starred_repositories: read
  list_tags: read
  projects_get: read
  projects_list: read
  pull_request_read: read
  "search_*": read
  search_code: read
  search_commits: read
  search_issues: read
  search_orgs: read
  search_pull_requests: read
  search_repositories: read
  search_users: read
  ui_get: read

  actions_run_trigger: write
  add_comment_to_pending_review: write
  add_issue_comment: write
  add_issue_comment_reaction: write
  add_issue_reaction: write
  add_pull_request_review_comment: write
  add_pull_request_review_comment_reaction: write
  add_reply_to_pull_request_comment: write
  add_sub_issue: write
  assign_copilot_to_issue: write
  assign_copilot_to_issue_with_intent: write
  close_issue: write
  create_branch: write
  create_gist: write
  create_issue: write
  create_or_update_file: write
  create_pull_request: write
  create_pull_request_review: write
  create_repository: write
  discussion_comment_write: write
  dismiss_notification: write
  fork_repository: write
  get_secret_scanning_alert: write
  issue_dependency_write: write
  issue_write: write
  label_write: write
  list_secret_scanning_alerts: write
  manage_notification_subscription: write
  manage_repository_notification_subscription: write
  mark_all_notifications_read: write
  projects_write: write
  pull_request_review_write: write
  push_files: write
  remove_sub_issue: write
  reprioritize_sub_issue: write
  request_copilot_review: write
  request_pull_request_reviewers: write
  resolve_review_thread: write
  set_issue_fields: write
  star_repository: write
  sub_issue_write: write
  submit_pending_pull_request_review: write
  unresolve_review_thread: write
  unstar_repository: write
  update_gist: write
  update_issue: write
  update_issue_assignees: write
  update_issue_body: write
  update_issue_labels: write
  update_issue_milestone: write
  update_issue_state: write
  update_issue_title: write
  update_issue_type: write
  update_pull_request: write
  update_pull_request_body: write
  update_pull_request_branch: write
  update_pull_request_draft_state: write
  update_pull_request_state: write
  update_pull_request_title: write

  "delete_*": danger
  "merge_*": danger

rules:
  - name: deletes
    tools: [label_write, discussion_comment_write, projects_write, actions_run_trigger]
    when: 'args.method.matches("(?i)^delete")'
    risk: danger
  - name: commits
    tools:
      [create_or_update_file, push_files, delete_file, create_branch, update_pull_request_branch,
       "merge_*"]
    axis: code

arguments:
  create_or_update_file: {paths: [path]}
  delete_file: {paths: [path]}
  push_files: {paths: [files.path]}

previews:
  add_issue_comment: {text: [body]}
  create_issue: {text: [title, body]}
  create_or_update_file: {text: [message, content]}
  create_pull_request: {text: [title, body]}
  issue_write: {text: [title, body]}
