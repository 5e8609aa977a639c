//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;

use crate::{Result, probe, scenario};

/// Measures Postern's CPU time per call beside nginx, and its memory and approval latency.
#[derive(Parser)]
#[command(bin_name = "cargo bench --", after_help = format!("Rows: {}", names().join(", ")))]
pub struct Options {
    /// The rows to run; all by default.
    rows: Vec<String>,
    /// How long each run applies its load.
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    pub duration: Duration,
    /// How many runs each figure is taken from.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    pub runs: u16,
    /// Only show that every row works: one brief, small run, whose figures mean nothing.
    #[arg(long, conflicts_with_all = ["duration", "runs"])]
    pub quick: bool,
    /// The binary to measure.
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_postern"))]
    pub postern: PathBuf,
    /// Also measure supergateway, mcp-proxy and fastmcp, installing them into .tools.
    #[arg(long)]
    pub peers: bool,
    /// Also measure another proxy: a program that serves /mcp on 127.0.0.1:$BENCH_PORT from
    /// $BENCH_UPSTREAM, adds the bearer token $BENCH_TOKEN and allows the tools in $BENCH_TOOLS.
    #[arg(long, value_name = "PATH")]
    pub peer: Vec<PathBuf>,
    /// Act as the mock server on stdin and stdout.
    #[arg(long, hide = true)]
    pub mock_stdio: bool,
    /// Cargo passes this.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

impl Options {
    pub fn settled(mut self) -> Self {
        if self.quick {
            (self.duration, self.runs) = (Duration::from_millis(200), 1);
        }
        self
    }

    pub fn check_rows(&self) -> Result {
        let names = names();
        match self.rows.iter().find(|row| !names.contains(&row.as_str())) {
            Some(row) => Err(format!("no row is named {row}; try {}", names.join(", ")).into()),
            None => Ok(()),
        }
    }

    pub fn wants(&self, name: &str) -> bool {
        self.rows.is_empty() || self.rows.iter().any(|row| row == name)
    }

    /// How many sessions, calls or approvals stand for `full` of them.
    pub fn scaled(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(100) } else { full }
    }
}

fn names() -> Vec<&'static str> {
    let costs = scenario::all().into_iter().map(|row| row.name);
    let probes = probe::ALL.iter().map(|it| it.name);
    costs.chain(probes).chain([crate::record::ROW]).collect()
}
