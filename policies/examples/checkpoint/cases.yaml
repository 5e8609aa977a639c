policy: policy.yaml
cases:
  - name: planning cannot write
    tool: files/write_file
    expect: hidden
  - name: building asks for each write until it is signed off
    tool: files/write_file
    step: build
    args: &source {path: /srv/project/src/cart.rs, content: ""}
    expect: require_approval
  - name: the checkpoint's grant lets the step run
    tool: files/write_file
    step: build
    args: *source
    grants: &checkpoint [{step: build, tools: ["*"]}]
    expect: allow
  - name: it does not cover infrastructure
    tool: files/write_file
    step: build
    args: {path: /srv/project/deploy/main.tf, content: ""}
    grants: *checkpoint
    expect: require_approval
    axes: [infrastructure]
  - name: nor the next step
    tool: github/create_pull_request
    step: ship
    args: {owner: acme, repo: shop, title: Fix the cart}
    grants: *checkpoint
    expect: require_approval
  - name: shipping no longer sees the files
    tool: files/read_text_file
    step: ship
    expect: hidden
  - name: a stop outranks the grant
    tool: files/write_file
    step: build
    args: *source
    grants: *checkpoint
    stopped: true
    expect: deny
