policy: policy.yaml
cases:
  - name: a report can be read
    tool: files/read_text_file
    args: {path: /srv/reports/sales.csv}
    expect: allow
  - name: payroll cannot, however it is spelled
    tool: files/read_text_file
    args: {path: /srv/reports/sales/../payroll/june.csv}
    expect: deny
    rule: no-payroll
  - name: a relative path might be payroll
    tool: files/read_text_file
    args: {path: payroll/june.csv}
    expect: deny
  - name: writing is hidden although it is on the allowlist
    tool: files/write_file
    expect: hidden
  - name: a SELECT passes
    tool: warehouse/query
    args: {sql: SELECT count(*) FROM orders}
    expect: allow
    risk: read
  - name: a DELETE inside a SELECT does not
    tool: warehouse/query
    args: {sql: WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone}
    expect: deny
    risk: write
  - name: a table's schema can be read
    resource: warehouse/postgres://analyst@db.example.com/orders/schema
    expect: allow
