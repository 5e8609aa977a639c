//! Measures the built `postern` binary from outside, beside nginx. `docs/performance.md` has the
//! method; `cargo bench -- --help` has the options.

mod client;
mod console;
mod cost;
mod load;
mod mock;
mod options;
mod payload;
mod probe;
mod proxy;
mod record;
mod report;
mod scenario;
mod usage;

use std::process::ExitCode;

use clap::Parser;

use options::Options;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> ExitCode {
    match run(&Options::parse().settled()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("benchmark: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result {
    if options.mock_stdio {
        return mock::serve_stdio();
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(measure(options))
}

/// Goes on after a row that fails, and names those at the end.
async fn measure(options: &Options) -> Result {
    options.check_rows()?;
    let peers = proxy::Peer::chosen(options)?;
    let mut failed = Vec::new();
    let mut note = |name, outcome: Result| {
        if let Err(error) = outcome {
            eprintln!("{name}: {error}");
            failed.push(name);
        }
    };

    let mut table = report::Table::costs(&peers);
    for row in scenario::all().iter().filter(|it| options.wants(it.name)) {
        let costs = cost::measure(row, &peers, options).await;
        note(row.name, costs.map(|costs| table.cost(row, &costs)));
    }
    let mut table = report::Table::figures();
    for probe in probe::ALL.iter().filter(|it| options.wants(it.name)) {
        let figure = probe.measure(options).await;
        note(probe.name, figure.map(|value| table.figure(probe, value)));
    }
    if options.wants(record::ROW) {
        note(record::ROW, record::measure(options).await);
    }
    match failed.is_empty() {
        true => Ok(()),
        false => Err(format!("these rows failed: {}", failed.join(", ")).into()),
    }
}
