title: Git
read_from:
  - PyPI mcp-server-git 2026.10.19
connect:
  command: [uvx, mcp-server-git@2026.10.19]
recognise:
  packages:
    - mcp-server-git
    - mcp/git
  tools:
    - [git_status, git_diff_unstaged, git_diff_staged, git_reset]

risk:
  git_branch: read
  git_diff: read
  git_diff_staged: read
  git_diff_unstaged: read
  git_log: read
  git_show: read
  git_status: read

  git_add: write
  git_checkout: write
  git_commit: write
  git_create_branch: write
  git_reset: write

rules:
  - name: changes-the-repository
    tools: [git_commit, git_add, git_reset, git_create_branch, git_checkout]
    axis: code
