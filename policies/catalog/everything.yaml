title: Everything, the reference test server
read_from:
  - npm @modelcontextprotocol/server-everything 2026.8.31
connect:
  command: [npx, -y, "@modelcontextprotocol/server-everything@2026.8.31"]
recognise:
  packages:
    - "@modelcontextprotocol/server-everything"
    - mcp-server-everything
    - mcp/everything
  tools:
    - [get-env, get-tiny-image, get-annotated-message]

risk:
  echo: read
  get-annotated-message: read
  get-resource-links: read
  get-resource-reference: read
  get-structured-content: read
  get-sum: read
  get-tiny-image: read
  trigger-long-running-operation: read

  get-env: write
  gzip-file-as-resource: write
  simulate-research-query: write
  toggle-simulated-logging: write
  toggle-subscriber-updates: write
