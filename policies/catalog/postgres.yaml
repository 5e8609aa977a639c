title: PostgreSQL
read_from:
  - npm @modelcontextprotocol/server-postgres 0.6.2
connect:
  command: [npx, -y, "@modelcontextprotocol/server-postgres@0.6.2"]
  needs: DATABASE_URL
recognise:
  packages:
    - "@modelcontextprotocol/server-postgres"
    - mcp-server-postgres
    - mcp/postgres

risk:
  query: read

rules:
  - name: sql-writes
    tools: [query]
    when: 'sql_class(args.sql) != "read"'
    risk: write
  - name: sql-returns-secrets
    tools: [query]
    when: 'args.sql.matches("(?i)pg_authid|pg_shadow|user_mapping|pg_subscription|decrypted_secret")'
    risk: write

arguments:
  query: {sql: [sql]}
