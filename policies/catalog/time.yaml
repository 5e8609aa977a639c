title: Time
read_from:
  - PyPI mcp-server-time 2026.10.19
connect:
  command: [uvx, mcp-server-time@2026.10.19]
recognise:
  packages:
    - mcp-server-time
    - mcp/time
  tools:
    - [get_current_time, convert_time]

risk:
  convert_time: read
  get_current_time: read
