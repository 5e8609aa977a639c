//! Stacked bars, laid out in percent so that a page can draw them at any size.

use std::time::Duration;

use crate::operator::evidence::Overview;

pub struct Plot {
    pub title: &'static str,
    pub caption: String,
    /// Each series' name, class and total.
    pub legend: Vec<(&'static str, &'static str, i64)>,
    /// The height of the tallest bar.
    pub peak: i64,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    /// What stands under it, if anything.
    pub tick: String,
    pub description: String,
    /// Each part's class, top and height.
    pub parts: Vec<(&'static str, f64, f64)>,
}

impl Plot {
    pub fn calls(figures: &Overview) -> Self {
        let series = [
            ("allowed", "allow"),
            ("held", "require_approval"),
            ("denied", "deny"),
        ];
        let columns = figures.hours.iter().map(|hour| {
            let clock = hour.start.to_string()[11..16].to_owned();
            (clock, [hour.allowed, hour.held, hour.denied])
        });
        let caption = "Each hour of the last day, in UTC.".to_owned();
        Self::new("Calls by decision", caption, series, columns.collect(), 4)
    }

    pub fn approvals(figures: &Overview) -> Self {
        let spans = figures.approvals.iter();
        let columns = spans.map(|span| (span.name.to_owned(), [span.proposals as i64]));
        let mut caption =
            "Proposals of the last seven days, by the wait for their first approval.".to_owned();
        if let Some(median) = figures.median_approval_seconds {
            let median = humantime::format_duration(Duration::from_secs(median));
            caption += &format!(" The median is {median}.");
        }
        Self::new(
            "Time to approval",
            caption,
            [("approved", "info")],
            columns.collect(),
            1,
        )
    }

    fn new<const N: usize>(
        title: &'static str,
        caption: String,
        series: [(&'static str, &'static str); N],
        columns: Vec<(String, [i64; N])>,
        tick_every: usize,
    ) -> Self {
        let heights = columns.iter().map(|(_, counts)| counts.iter().sum());
        let peak: i64 = heights.max().unwrap_or_default();
        let total = |index: usize| columns.iter().map(|(_, counts)| counts[index]).sum();
        let bar = |(index, (label, counts)): (usize, &(String, [i64; N]))| {
            let (mut top, mut parts, mut said) = (100.0, Vec::new(), Vec::new());
            for ((name, class), &count) in series.into_iter().zip(counts) {
                said.push(format!("{count} {name}"));
                if count > 0 {
                    // One denial among thousands of reads must still show.
                    let height = (count as f64 / peak as f64 * 96.0).max(1.0);
                    top -= height;
                    parts.push((class, top, height));
                }
            }
            Bar {
                tick: if index % tick_every == 0 {
                    label.clone()
                } else {
                    String::new()
                },
                description: format!("{label}: {}", said.join(", ")),
                parts,
            }
        };
        Self {
            title,
            caption,
            legend: (0..N)
                .map(|index| (series[index].0, series[index].1, total(index)))
                .collect(),
            peak,
            bars: columns.iter().enumerate().map(bar).collect(),
        }
    }
}
