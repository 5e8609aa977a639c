//! The baseline: a plain hop that adds the token and parses no JSON.

use super::{Proxy, Site};
use crate::Result;
use crate::payload::TOKEN;
use crate::scenario::Scenario;

pub async fn start(scenario: &Scenario) -> Result<Proxy> {
    let site = Site::new(scenario).await?;
    let (listen, upstream) = (site.address, site.mock.address);
    let config = format!(
        r#"
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{ worker_connections 512; }}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    keepalive_requests 1000000000;
    upstream mock {{
        server {upstream};
        keepalive 64;
        keepalive_requests 1000000000;
    }}
    server {{
        listen {listen};
        client_body_buffer_size 128k;
        location / {{
            proxy_pass http://mock;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Authorization "Bearer {TOKEN}";
            proxy_buffering off;
            proxy_buffer_size 128k;
            proxy_buffers 4 128k;
        }}
    }}
}}
"#
    );
    let mut command = site.command("nginx")?;
    command.arg("-p").arg(site.folder.path());
    command.arg("-c").arg(site.write("nginx.conf", config)?);
    command.args(["-e", "stderr"]);
    let started = site.serve(command, "/mcp").await;
    started.map_err(|error| format!("{error}\n  (scripts/tools installs nginx)").into())
}
