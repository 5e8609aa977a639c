apiVersion: v2
name: agent-deployment
description: An agent in a Deployment, with Postern as its sidecar
version: 0.1.0
dependencies:
  - name: postern
    version: 0.1.0
    repository: file://../../postern
