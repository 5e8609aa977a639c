# A flow in three steps. A run starts by planning, with reads only. When a person has seen the
# plan, they move the run to `build` and sign that step off with a grant. `ship` opens the pull request.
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

credentials:
  github: {env: GITHUB_TOKEN}

profiles:
  default:
    tools: [files/read_*, files/list_*, github/get_*]
    steps:
      build: {add: [files/write_file]}
      ship: {add: [github/create_pull_request], remove: [files/*]}
