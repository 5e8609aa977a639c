# One database server in two environments. Start Postern with --profile staging or --profile production.
version: 1

servers:
  db:
    url: https://mcp.staging.example.com/db
    catalog: postgres
    credential: staging
    tools: [query]

credentials:
  staging: {file: /run/secrets/staging}
  production: {file: /run/secrets/production}

environments:
  staging: {database_schema: apply}
  production:
    servers:
      db: {url: "https://mcp.example.com/db", credential: production}

profiles:
  staging: {environment: staging}
  production: {environment: production}

rules:
  - name: staging-is-free
    tools: [db/query]
    when: run.environment == "staging"
    mode: allow
