//! Markdown tables, printed a row at a time.

use crate::cost::Costs;
use crate::probe::Probe;
use crate::proxy::Peer;
use crate::scenario::{Goal, Scenario};

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

pub struct Table {
    /// Each heading, and its column's width.
    columns: Vec<(String, usize)>,
    started: bool,
}

impl Table {
    pub fn costs(peers: &[Peer]) -> Self {
        let own = [
            ("Row", 14),
            ("Workload", 36),
            ("nginx, µs", 0),
            ("Postern, µs", 0),
            ("× nginx", 0),
            ("First step", 0),
            ("Goal", 19),
            ("Meets", 10),
        ];
        let peers = peers.iter().map(|it| (format!("{}, µs", it.name()), 0));
        Self::new(own.map(|it| (it.0.into(), it.1)).into_iter().chain(peers))
    }

    pub fn figures() -> Self {
        let columns = [
            ("Row", 14),
            ("Figure", 36),
            ("Postern", 10),
            ("Goal", 6),
            ("Meets", 0),
        ];
        Self::new(columns.map(|it| (it.0.into(), it.1)))
    }

    fn new(columns: impl IntoIterator<Item = (String, usize)>) -> Self {
        let fitted = |(heading, width): (String, usize)| {
            let width = width.max(heading.chars().count());
            (heading, width)
        };
        Self {
            columns: columns.into_iter().map(fitted).collect(),
            started: false,
        }
    }

    pub fn cost(&mut self, row: &Scenario, costs: &Costs) {
        let ratio = costs.postern / costs.nginx;
        let (first_step, goal, meets) = match (row.goal, costs.plain) {
            (Goal::Nginx(first_step, goal), _) => {
                let short = verdict(ratio <= first_step, "first step", "neither");
                let meets = verdict(ratio <= goal, "goal", short);
                (format!("{first_step:.1}"), format!("{goal:.1}"), meets)
            }
            (Goal::Plain(goal), Some(plain)) => {
                let ratio = costs.postern / plain;
                let against = format!("{goal:.1} × small: {ratio:.2}");
                (String::new(), against, verdict(ratio <= goal, "goal", "no"))
            }
            _ => <_>::default(),
        };
        let figure = |value: f64| format!("{value:.1}");
        let own = [
            row.name.into(),
            row.title.into(),
            figure(costs.nginx),
            figure(costs.postern),
            format!("{ratio:.2}"),
            first_step,
            goal,
            meets.into(),
        ];
        let peers = (costs.peers.iter()).map(|cost| cost.map(figure).unwrap_or_default());
        self.row(own.into_iter().chain(peers));
    }

    pub fn figure(&mut self, probe: &Probe, value: f64) {
        self.value(probe.name, probe.title, value, probe.unit, Some(probe.goal));
    }

    pub fn value(&mut self, row: &str, title: &str, value: f64, unit: &str, goal: Option<f64>) {
        self.row([
            row.into(),
            title.into(),
            format!("{value:.1} {unit}"),
            goal.map_or(String::new(), |goal| format!("{goal} {unit}")),
            goal.map_or("", |goal| verdict(value <= goal, "goal", "no"))
                .into(),
        ]);
    }

    fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        if !std::mem::replace(&mut self.started, true) {
            println!();
            self.print(self.columns.iter().map(|(heading, _)| heading.clone()));
            self.print(self.columns.iter().map(|&(_, width)| "-".repeat(width)));
        }
        self.print(cells);
    }

    fn print(&self, cells: impl IntoIterator<Item = String>) {
        for (cell, &(_, width)) in cells.into_iter().zip(&self.columns) {
            print!("| {cell:width$} ");
        }
        println!("|");
    }
}

fn verdict(met: bool, yes: &'static str, no: &'static str) -> &'static str {
    if met { yes } else { no }
}
