image: registry.example.com/agent:1.0.0

postern:
  image:
    repository: registry.example.com/postern
  state:
    size: 1Gi
  # kubectl create secret generic github --from-literal=token=...
  secrets: [github]
  policy: |
    version: 1

    servers:
      github:
        url: https://api.githubcopilot.com/mcp/
        credential: github
        tools: ["*"]

    credentials:
      github: {file: /run/secrets/postern/github/token}
