title: MongoDB and Atlas
read_from:
  - npm mongodb-mcp-server 2.1.1
connect:
  command: [npx, -y, "mongodb-mcp-server@2.1.1"]
  secrets: [MDB_MCP_CONNECTION_STRING]
recognise:
  packages:
    - mongodb-mcp-server
    - mongodb/mongodb-mcp-server
  tools:
    - [aggregate, collection-schema, list-collections]
timeout: 2m

risk:
  aggregate: read
  aggregate-db: read
  atlas-get-performance-advisor: read
  atlas-inspect-access-list: read
  atlas-inspect-cluster: read
  atlas-list-alerts: read
  atlas-list-clusters: read
  atlas-list-db-users: read
  atlas-list-orgs: read
  atlas-list-projects: read
  atlas-streams-discover: read
  collection-indexes: read
  collection-schema: read
  collection-storage-size: read
  count: read
  db-stats: read
  disconnect: read
  explain: read
  export: read
  find: read
  list-collections: read
  list-connections: read
  list-databases: read
  list-knowledge-sources: read
  mongodb-logs: read
  search-knowledge: read

  atlas-connect-cluster: write
  atlas-create-cluster: write
  atlas-create-free-cluster: write
  atlas-create-project: write
  atlas-load-sample-dataset: write
  atlas-pause-resume-cluster: write
  atlas-streams-build: write
  atlas-streams-manage: write
  atlas-upgrade-cluster: write
  connect: write
  create-collection: write
  create-index: write
  insert-many: write
  rename-collection: write
  update-many: write

  atlas-create-access-list: danger
  atlas-create-db-user: danger
  atlas-streams-teardown: danger
  delete-many: danger
  drop-collection: danger
  drop-database: danger
  drop-index: danger

rules:
  - name: pipeline-writes
    tools: [aggregate, aggregate-db]
    when: 'args.pipeline.exists(stage, "$out" in stage || "$merge" in stage)'
    risk: write
  - name: explained-pipeline-writes
    tools: [explain]
    when: >-
      args.method.exists(it, it.name == "aggregate"
      && it.arguments.pipeline.exists(stage, "$out" in stage || "$merge" in stage))
    risk: write
  - name: exported-pipeline-writes
    tools: [export]
    when: >-
      args.exportTarget.exists(it, it.name == "aggregate"
      && it.arguments.pipeline.exists(stage, "$out" in stage || "$merge" in stage))
    risk: write
  - name: system-collections-hold-credentials
    tools: [find, aggregate, export, collection-schema]
    when: 'has(args.collection) && args.collection in ["system.users", "system.keys"]'
    risk: write
  - name: rename-drops-its-target
    tools: [rename-collection]
    when: 'has(args.dropTarget) && args.dropTarget != false'
    risk: danger
  - name: changes-the-schema
    tools: [create-collection, create-index, rename-collection, "drop-*"]
    axis: database_schema
  - name: changes-a-deployment
    tools:
      [atlas-create-cluster, atlas-create-free-cluster, atlas-create-project,
       atlas-create-access-list, atlas-pause-resume-cluster, atlas-upgrade-cluster,
       atlas-streams-build, atlas-streams-manage, atlas-streams-teardown]
    axis: infrastructure
  - name: makes-a-database-user
    tools: [atlas-create-db-user, atlas-connect-cluster]
    axis: secrets_identity
