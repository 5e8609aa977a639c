title: Stripe
read_from:
  - stripe/ai at fa65626e, the manifest of npm @stripe/mcp
  - mcp.stripe.com, which has no versions, from its users' published configurations
connect:
  url: https://mcp.stripe.com
  secrets: [STRIPE_SECRET_KEY]
recognise:
  hosts: [mcp.stripe.com]
  packages:
    - "@stripe/mcp"
  tools:
    - [get_stripe_account_info]
    - [create_payment_link, list_payment_intents]

risk:
  fetch_stripe_resources: read
  get_balance_summary: read
  get_stripe_account_info: read
  list_coupons: read
  list_customers: read
  list_disputes: read
  list_invoices: read
  list_payment_intents: read
  list_prices: read
  list_products: read
  list_subscriptions: read
  retrieve_balance: read
  search_documentation: read
  search_stripe_documentation: read
  search_stripe_resources: read
  stripe_api_details: read
  stripe_api_read: read
  stripe_api_search: read

  create_coupon: write
  create_customer: write
  create_invoice: write
  create_invoice_item: write
  create_payment_link: write
  create_price: write
  create_product: write
  finalize_invoice: write
  update_subscription: write

  cancel_subscription: danger
  create_refund: danger
  stripe_api_write: danger
  update_dispute: danger
