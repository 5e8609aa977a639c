# An agent that edits one project unasked, and needs a person for what leaves the machine.
version: 1

servers:
  files:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem@2026.8.31", /srv/project]
    tools: [read_text_file, list_directory, write_file]
  github:
    url: https://api.githubcopilot.com/mcp/
    credential: github
    tools: ["*"]
  web:
    command: uvx
    args: [mcp-server-fetch@2026.10.24]
    tools: [fetch]
    labels: [untrusted]

credentials:
  github: {command: [gh, auth, token], ttl: 5m}

rules:
  - name: edit-the-project
    tools: [files/write_file]
    when: inside(args.path, "/srv/project")
    mode: allow
  - name: secrets-stay-unread
    tools: [files/read_text_file]
    when: args.path.matches("(?i)[.](env|pem|key)($|[^a-z])")
    mode: require_approval
  - name: comment-on-our-own
    tools: [github/add_issue_comment]
    when: args.owner == "acme"
    mode: allow
  - name: a-person-after-the-web
    tools: [github/*]
    when: '"untrusted" in run.labels && tool.risk != "read"'
    mode: require_approval
  - name: documentation-sites-only
    tools: [web/fetch]
    when: '!(host(args.url) in ["docs.rs", "developer.mozilla.org"])'
    mode: require_approval
