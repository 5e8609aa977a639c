title: Context7
read_from:
  - npm @upstash/context7-mcp 4.7.1
connect:
  command: [npx, -y, "@upstash/context7-mcp@4.7.1"]
recognise:
  hosts: [mcp.context7.com]
  packages:
    - "@upstash/context7-mcp"
    - context7-mcp
  tools:
    - [resolve-library-id, query-docs]

risk:
  query-docs: read
  resolve-library-id: read
