title: Notion
read_from:
  - npm @notionhq/notion-mcp-server 2.5.2
connect:
  command: [npx, -y, "@notionhq/notion-mcp-server@2.5.2"]
  secrets: [NOTION_TOKEN]
recognise:
  packages:
    - "@notionhq/notion-mcp-server"
    - notion-mcp-server
    - mcp/notion
  tools:
    - [API-post-search, API-retrieve-a-page]

risk:
  API-get-block-children: read
  API-get-self: read
  API-get-user: read
  API-get-users: read
  API-list-data-source-templates: read
  API-post-search: read
  API-query-data-source: read
  API-retrieve-a-block: read
  API-retrieve-a-comment: read
  API-retrieve-a-data-source: read
  API-retrieve-a-database: read
  API-retrieve-a-page: read
  API-retrieve-a-page-property: read
  API-retrieve-page-markdown: read

  API-create-a-comment: write
  API-create-a-data-source: write
  API-move-page: write
  API-patch-block-children: write
  API-patch-page: write
  API-post-page: write
  API-update-a-block: write
  API-update-a-data-source: write
  API-update-page-markdown: write

  API-delete-a-block: danger

rules:
  - name: moves-to-the-trash
    tools: [API-patch-page, API-update-a-block]
    when: >-
      has(args.archived) && args.archived != false
      || has(args.in_trash) && args.in_trash != false
    risk: danger
