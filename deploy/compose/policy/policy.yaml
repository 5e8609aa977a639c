version: 1

servers:
  github:
    url: https://api.githubcopilot.com/mcp/
    credential: github
    tools: ["*"]

credentials:
  github: {env: GITHUB_TOKEN}
