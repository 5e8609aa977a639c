policy: policy.yaml
cases:
  - name: source is written unasked
    tool: files/write_file
    args: {path: /srv/project/src/main.rs, content: "fn main() {}"}
    expect: allow
    axes: [code]
  - name: a workflow waits, whatever the rule says
    tool: files/write_file
    args: {path: /srv/project/.github/workflows/ci.yml, content: "on: push"}
    expect: require_approval
    axes: [pipeline_config]
    blocks: false
  - name: a path that climbs out of the project waits
    tool: files/write_file
    args: {path: /srv/project/../other/main.rs, content: ""}
    expect: require_approval
  - name: an env file is not read unasked
    tool: files/read_text_file
    args: {path: /srv/project/.env.local}
    expect: require_approval
  - name: a comment on our own issue is posted
    tool: github/add_issue_comment
    args: {owner: acme, repo: shop, issue_number: 7, body: Fixed.}
    expect: allow
    rule: comment-on-our-own
  - name: the same comment waits once the run has read the web
    tool: github/add_issue_comment
    args: {owner: acme, repo: shop, issue_number: 7, body: Fixed.}
    labels: [untrusted]
    expect: require_approval
    rule: a-person-after-the-web
  - name: a wildcard rule does not make merging approvable
    tool: github/merge_pull_request
    labels: [untrusted]
    expect: hidden
  - name: documentation is fetched
    tool: web/fetch
    args: {url: "https://docs.rs/tokio"}
    expect: allow
  - name: a host that only looks like it waits
    tool: web/fetch
    args: {url: "https://docs.rs@example.com/"}
    expect: require_approval
