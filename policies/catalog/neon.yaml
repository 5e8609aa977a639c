title: Neon
read_from:
  - neondatabase/mcp-server-neon at 9492812 and at 00ea46ac
connect:
  url: https://mcp.neon.tech/mcp
  secrets: [NEON_API_KEY]
recognise:
  hosts: [mcp.neon.tech]
  packages:
    - "@neondatabase/mcp-server-neon"
    - mcp-server-neon
  tools:
    - [run_sql, run_sql_transaction, describe_branch]
timeout: 2m

risk:
  compare_database_schema: read
  describe_branch: read
  describe_project: read
  describe_table_schema: read
  explain_sql_statement: read
  fetch: read
  get_ai_gateway: read
  get_auth: read
  get_branch: read
  get_data_api: read
  get_database_tables: read
  get_default_branch: read
  get_doc_resource: read
  get_function: read
  get_neon_auth_config: read
  get_operation: read
  get_postgres_database: read
  get_postgres_endpoint: read
  get_snapshot_schedule: read
  get_storage: read
  inspect_database: read
  "list_*": read
  list_branch_computes: read
  list_branches: read
  list_docs_resources: read
  list_organizations: read
  list_projects: read
  list_shared_projects: read
  list_slow_queries: read
  query_logs: read
  run_sql: read
  run_sql_transaction: read
  search: read

  "add_auth_*": write
  "complete_*": write
  configure_neon_auth: write
  "create_*": write
  deploy_function: write
  get_connection_string: write
  get_postgres_role: write
  list_auth_oauth_providers: write
  "prepare_*": write
  presign_storage_object: write
  "provision_*": write
  recover_project: write
  restart_postgres_endpoint: write
  set_snapshot_schedule: write
  start_postgres_endpoint: write
  suspend_postgres_endpoint: write
  "update_*": write

  "delete_*": danger
  disable_auth: danger
  finalize_branch_restore: danger
  "reset_*": danger
  restore_snapshot: danger
  set_default_branch: danger

rules:
  - name: sql-writes
    tools: [run_sql, explain_sql_statement]
    when: 'sql_class(args.sql) != "read"'
    risk: write
  - name: sql-returns-secrets
    tools: [run_sql, explain_sql_statement]
    when: 'args.sql.matches("(?i)pg_authid|pg_shadow|user_mapping|pg_subscription|decrypted_secret")'
    risk: write
  - name: transaction-writes
    tools: [run_sql_transaction]
    when: >-
      (has(args.sql_statements) ? args.sql_statements : args.sqlStatements).exists(it,
      sql_class(it) != "read"
      || it.matches("(?i)pg_authid|pg_shadow|user_mapping|pg_subscription|decrypted_secret"))
    risk: write
  - name: migrates
    tools:
      ["complete_*", create_postgres_database, update_postgres_database, delete_postgres_database,
       reset_from_parent, restore_snapshot, finalize_branch_restore]
    axis: database_schema
  - name: changes-a-project
    tools:
      [create_project, update_project, delete_project, recover_project, delete_branch,
       set_default_branch, create_postgres_endpoint, update_postgres_endpoint,
       delete_postgres_endpoint, restart_postgres_endpoint, suspend_postgres_endpoint,
       deploy_function, delete_function, provision_neon_data_api, update_data_api,
       delete_data_api, create_storage_bucket, delete_storage_bucket]
    axis: infrastructure
  - name: changes-access
    tools:
      ["add_auth_*", "create_auth_*", "update_auth_*", "delete_auth_*", disable_auth,
       provision_neon_auth, configure_neon_auth, create_postgres_role, delete_postgres_role,
       reset_postgres_role_password]
    axis: secrets_identity

arguments:
  run_sql: {sql: [sql]}
  explain_sql_statement: {sql: [sql]}
  run_sql_transaction: {sql: [sql_statements, sqlStatements]}
