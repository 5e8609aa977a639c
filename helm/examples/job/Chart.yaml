apiVersion: v2
name: agent-job
description: An agent in a Job, with Postern as its sidecar
version: 0.1.0
dependencies:
  - name: postern
    version: 0.1.0
    repository: file://../../postern
