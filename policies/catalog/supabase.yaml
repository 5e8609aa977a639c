title: Supabase
read_from:
  - npm @supabase/mcp-server-supabase 0.13.0
connect:
  command: [npx, -y, "@supabase/mcp-server-supabase@0.13.0"]
  secrets: [SUPABASE_ACCESS_TOKEN]
recognise:
  hosts: [mcp.supabase.com]
  packages:
    - "@supabase/mcp-server-supabase"
    - mcp-server-supabase
  tools:
    - [execute_sql, list_extensions, list_migrations]
timeout: 2m

risk:
  confirm_cost: read
  execute_sql: read
  generate_typescript_types: read
  get_advisors: read
  get_cost: read
  get_edge_function: read
  get_organization: read
  get_project: read
  get_project_url: read
  get_publishable_keys: read
  get_storage_config: read
  list_branches: read
  list_edge_functions: read
  list_extensions: read
  list_migrations: read
  list_organizations: read
  list_projects: read
  list_storage_buckets: read
  list_tables: read
  query_logs: read

  apply_migration: write
  create_branch: write
  create_project: write
  deploy_edge_function: write
  rebase_branch: write
  restore_project: write
  update_storage_config: write

  delete_branch: danger
  merge_branch: danger
  pause_project: danger
  reset_branch: danger

rules:
  - name: sql-writes
    tools: [execute_sql]
    when: 'sql_class(args.query) != "read"'
    risk: write
  - name: sql-returns-secrets
    tools: [execute_sql]
    when: 'args.query.matches("(?i)pg_authid|pg_shadow|user_mapping|pg_subscription|decrypted_secret")'
    risk: write
  - name: the-auth-schema-holds-tokens-and-password-hashes
    tools: [execute_sql]
    when: 'args.query.matches("(?i)(^|[^a-z_])auth.?[.]|jwt_secret")'
    risk: write
  - name: migrates
    tools: [apply_migration, merge_branch, rebase_branch, reset_branch]
    axis: database_schema
  - name: changes-a-project
    tools:
      [create_project, pause_project, restore_project, create_branch, delete_branch,
       update_storage_config, deploy_edge_function]
    axis: infrastructure

arguments:
  execute_sql: {sql: [query]}
  apply_migration: {sql: [query]}
