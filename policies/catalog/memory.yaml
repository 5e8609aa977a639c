title: Memory
read_from:
  - npm @modelcontextprotocol/server-memory 2026.8.31
connect:
  command: [npx, -y, "@modelcontextprotocol/server-memory@2026.8.31"]
recognise:
  packages:
    - "@modelcontextprotocol/server-memory"
    - mcp-server-memory
    - mcp/memory
  tools:
    - [create_entities, read_graph, open_nodes]

risk:
  open_nodes: read
  read_graph: read
  search_nodes: read

  add_observations: write
  create_entities: write
  create_relations: write

  delete_entities: danger
  delete_observations: danger
  delete_relations: danger
