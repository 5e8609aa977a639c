title: Playwright
read_from:
  - npm @playwright/mcp 0.0.88
connect:
  command: [npx, -y, "@playwright/mcp@0.0.88"]
recognise:
  packages:
    - "@playwright/mcp"
    - playwright-mcp
    - mcp-server-playwright
    - mcr.microsoft.com/playwright/mcp
  tools:
    - [browser_snapshot, browser_navigate, browser_click]
stateful: true
timeout: 90s

risk:
  browser_console_messages: read
  browser_find: read
  browser_network_request: read
  browser_network_requests: read
  browser_snapshot: read
  browser_tabs: read
  browser_take_screenshot: read
  browser_wait_for: read

  browser_click: write
  browser_close: write
  browser_drag: write
  browser_drop: write
  browser_emulate_media: write
  browser_file_upload: write
  browser_fill_form: write
  browser_handle_dialog: write
  browser_hover: write
  browser_navigate: write
  browser_navigate_back: write
  browser_press_key: write
  browser_resize: write
  browser_select_option: write
  browser_type: write

  browser_evaluate: danger
  "browser_run_code*": danger

rules:
  - name: saves-a-file
    tools:
      [browser_console_messages, browser_find, browser_network_requests, browser_network_request,
       browser_take_screenshot, browser_snapshot]
    when: 'has(args.filename)'
    risk: write
  - name: requests-carry-cookies-and-passwords
    tools: [browser_network_request]
    when: '!has(args.part) || args.part != "response-body"'
    risk: write
  - name: changes-tabs
    tools: [browser_tabs]
    when: 'args.action != "list"'
    risk: write
  - name: address-is-code
    tools: [browser_navigate, browser_tabs]
    when: 'has(args.url) && args.url.matches("(?i)^[^a-z]*[javscript\\s]{10,}:")'
    risk: danger

arguments:
  browser_console_messages: {paths: [filename]}
  browser_evaluate: {paths: [filename]}
  browser_find: {paths: [filename]}
  browser_network_requests: {paths: [filename]}
  browser_network_request: {paths: [filename]}
  browser_take_screenshot: {paths: [filename]}
  browser_snapshot: {paths: [filename]}
