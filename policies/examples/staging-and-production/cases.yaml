policy: policy.yaml
cases:
  - name: a migration runs on staging
    tool: db/query
    profile: staging
    args: &migration {sql: ALTER TABLE orders ADD COLUMN note text}
    expect: allow
    axes: [database_schema]
  - name: a new role waits even on staging
    tool: db/query
    profile: staging
    args: {sql: CREATE ROLE intern}
    expect: require_approval
    blocks: true
  - name: a migration blocks production, and no grant covers it
    tool: db/query
    profile: production
    args: *migration
    grants: [{tools: [db/query]}]
    expect: require_approval
    blocks: true
  - name: an UPDATE waits without blocking
    tool: db/query
    profile: production
    args: &update {sql: "UPDATE orders SET note = '' WHERE id = 7"}
    expect: require_approval
    blocks: false
  - name: a paused run still reads
    tool: db/query
    profile: production
    paused: true
    args: {sql: SELECT 1}
    expect: allow
  - name: and does nothing else
    tool: db/query
    profile: production
    paused: true
    args: *update
    expect: deny
  - name: a caller with no profile gets nothing
    tool: db/query
    args: {sql: SELECT 1}
    expect: hidden
