image: registry.example.com/agent:1.0.0

postern:
  image:
    # Postern in a Node image, from deploy/images/node.Dockerfile.
    repository: registry.example.com/postern-node
  state:
    size: 1Gi
  volumeMounts:
    - {name: project, mountPath: /srv/project}
  policy: |
    version: 1

    servers:
      files:
        command: mcp-server-filesystem
        args: [/srv/project]
        tools: ["read_*", list_directory, write_file, edit_file]
