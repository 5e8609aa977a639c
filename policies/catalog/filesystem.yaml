title: Files
read_from:
  - npm @modelcontextprotocol/server-filesystem 2026.8.31
connect:
  command: [npx, -y, "@modelcontextprotocol/server-filesystem@2026.8.31"]
  needs: FOLDER
recognise:
  packages:
    - "@modelcontextprotocol/server-filesystem"
    - mcp-server-filesystem
    - mcp/filesystem
  tools:
    - [list_allowed_directories, read_multiple_files, write_file]

risk:
  directory_tree: read
  get_file_info: read
  list_allowed_directories: read
  list_directory: read
  list_directory_with_sizes: read
  read_file: read
  read_media_file: read
  read_multiple_files: read
  read_text_file: read
  search_files: read

  create_directory: write
  edit_file: write
  move_file: write
  write_file: write

rules:
  - name: new-folder
    tools: [create_directory]
    axis: code

arguments:
  write_file: {paths: [path]}
  edit_file: {paths: [path]}
  move_file: {paths: [source, destination]}

previews:
  write_file:
    read: [read_text_file, read_file]
    with: {path: path}
    missing: [ENOENT, "Error: ENOENT"]
    path: path
    content: content
  edit_file:
    read: [read_text_file, read_file]
    with: {path: path}
    missing: [ENOENT, "Error: ENOENT"]
    path: path
    edits: edits
    dry_run: dryRun
