# An agent beside Postern. They share a network and nothing else.
#
#   export AGENT_IMAGE=... GITHUB_TOKEN=...
#   docker compose up --build
#   docker compose exec postern postern proposals
name: postern

services:
  postern:
    build: ../..
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      GITHUB_TOKEN: ${GITHUB_TOKEN:?set GITHUB_TOKEN to the token that Postern adds to calls}
    volumes:
      # The folder, not the file: a mount of the file would miss an editor's save.
      - ./policy:/etc/postern:ro
      - state:/var/lib/postern
    tmpfs: [/tmp]
    healthcheck:
      test: [CMD, postern, probe]
      interval: 5s
      start_period: 2m

  agent:
    image: ${AGENT_IMAGE:?set AGENT_IMAGE to the image of your agent}
    network_mode: service:postern
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      MCP_URL: http://127.0.0.1:7411/mcp
    depends_on:
      postern:
        condition: service_healthy

volumes:
  state:
