# An analyst's agent: it may look at reports and query the warehouse, and change nothing.
version: 1

servers:
  files:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem@2026.8.31", /srv/reports]
    tools: [read_text_file, list_directory, write_file]
    access: read
  warehouse:
    command: npx
    args: [-y, "@modelcontextprotocol/server-postgres@0.6.2", "postgresql://analyst@db.example.com/warehouse"]
    env: {PGPASSWORD: {credential: warehouse}}
    tools: [query]
    resources: ["postgres://analyst@db.example.com/*/schema"]
    access: read
    rate_limit: 60/min

credentials:
  warehouse: {file: /run/secrets/warehouse}

rules:
  - name: no-payroll
    tools: [files/*]
    when: inside(args.path, "/srv/reports/payroll")
    mode: deny
    message: Payroll reports are not for agents.
