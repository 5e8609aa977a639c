title: Slack
read_from:
  - npm @modelcontextprotocol/server-slack 2025.4.25
  - mcp.slack.com, from its users' published configurations
connect:
  command: [npx, -y, "@modelcontextprotocol/server-slack@2025.4.25"]
  secrets: [SLACK_BOT_TOKEN]
  env: [SLACK_TEAM_ID]
recognise:
  hosts: [mcp.slack.com]
  packages:
    - "@modelcontextprotocol/server-slack"
    - mcp-server-slack
    - mcp/slack
  tools:
    - [slack_list_channels, slack_get_channel_history]
    - [slack_read_channel, slack_read_thread]
    - [list_channels, get_channel_history, send_message]

risk:
  get_channel_history: read
  get_thread_replies: read
  list_channels: read
  slack_get_channel_history: read
  slack_get_thread_replies: read
  slack_get_user_profile: read
  slack_get_users: read
  slack_list_channels: read
  slack_read_canvas: read
  slack_read_channel: read
  slack_read_thread: read
  slack_read_user_profile: read
  slack_search_channels: read
  slack_search_public: read
  slack_search_public_and_private: read
  slack_search_users: read

  send_message: write
  slack_add_reaction: write
  slack_create_canvas: write
  slack_post_message: write
  slack_reply_to_thread: write
  slack_schedule_message: write
  slack_send_message: write
  slack_send_message_draft: write
  slack_update_canvas: write

previews:
  send_message: {text: [text, message]}
  slack_post_message: {text: [text]}
  slack_reply_to_thread: {text: [text]}
  slack_schedule_message: {text: [text, message]}
  slack_send_message: {text: [text, message]}
