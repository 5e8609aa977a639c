//! What one process has used, from Linux's `/proc`. Its children are not counted.

use std::time::{Duration, Instant};

use crate::Result;
use crate::client::PATIENCE;
use crate::options::Options;
use crate::proxy::Proxy;

/// `USER_HZ`, the unit of `/proc/PID/stat`, is 100 on every architecture that Rust supports.
const TICK: Duration = Duration::from_millis(10);
/// A proxy that has used no CPU for this long has indexed every full batch of its record.
const QUIET: Duration = Duration::from_millis(1200);

/// User and system time of all threads, past and present.
pub fn cpu(proxy: &Proxy) -> Result<Duration> {
    let stat = read(proxy.pid(), "stat")?;
    // The command's name, which may hold spaces, ends at the last parenthesis.
    let (_, fields) = stat.rsplit_once(')').ok_or("no name in /proc/PID/stat")?;
    let mut ticks = 0;
    for field in fields.split_whitespace().skip(11).take(2) {
        ticks += field.parse::<u32>()?;
    }
    Ok(TICK * ticks)
}

/// [`cpu`], once the work that calls left behind is done.
pub async fn settled_cpu(proxy: &Proxy, options: &Options) -> Result<Duration> {
    let start = Instant::now();
    let mut last = cpu(proxy)?;
    if options.quick || !proxy.works_in_background {
        return Ok(last);
    }
    while start.elapsed() < PATIENCE {
        tokio::time::sleep(QUIET).await;
        let before = std::mem::replace(&mut last, cpu(proxy)?);
        if last - before <= TICK {
            return Ok(last);
        }
    }
    Err("it keeps using CPU with no call in flight".into())
}

/// A line of `/proc/PID/status`, such as `VmRSS`, in MiB.
pub fn memory(proxy: &Proxy, field: &str) -> Result<f64> {
    memory_of(proxy.pid(), field)
}

pub fn memory_of(pid: u32, field: &str) -> Result<f64> {
    let status = read(pid, "status")?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().nth(1));
    Ok(kibibytes.ok_or("the process has exited")?.parse::<f64>()? / 1024.0)
}

fn read(pid: u32, file: &str) -> Result<String> {
    let path = format!("/proc/{pid}/{file}");
    let text = std::fs::read_to_string(&path);
    Ok(text.map_err(|cause| format!("cannot read {path} (Linux is needed): {cause}"))?)
}
