title: Fetch
read_from:
  - PyPI mcp-server-fetch 2026.10.24
connect:
  command: [uvx, mcp-server-fetch@2026.10.24]
recognise:
  packages:
    - mcp-server-fetch
    - mcp/fetch

risk:
  fetch: read

rules:
  - name: link-local-hosts-serve-credentials
    tools: [fetch]
    when: >-
      host(args.url).matches("^(169[.]254[.]|metadata$|metadata[.]|.fd00:ec2:|.::ffff:a9fe:)")
    risk: write
