//! The reports' medians and ranges as bars, in SVG.

use std::fmt::{self, Write};

use crate::report::{Report, Spread};

const WIDTH: f64 = 860.0;
const LABELS_WIDTH: f64 = 270.0;
const ROW: f64 = 22.0;
/// The room to the right of the longest bar, for its number.
const NUMBER_WIDTH: f64 = 60.0;
const STYLE: &str = "text{font:13px sans-serif;fill:#24292f}.title{font-weight:bold}\
    .unit{fill:#57606a}.ours{fill:#0969da}.theirs{fill:#afb8c1}line{stroke:#24292f}";

/// One panel for each report, with its first figure and its last, which is the memory.
pub fn svg(reports: &[Report]) -> Result<String, fmt::Error> {
    let (mut panels, mut top) = (String::new(), 0.0);
    for report in reports {
        top = panel(&mut panels, report, top)?;
    }
    let height = top + ROW / 2.0;
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {WIDTH} {height}\">\n<style>{STYLE}</style>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{panels}</svg>\n"
    ))
}

/// Returns where the panel ends.
fn panel(out: &mut String, report: &Report, top: f64) -> Result<f64, fmt::Error> {
    let heading = top + ROW * 1.2;
    writeln!(out, r#"<text class="title" x="10" y="{heading}">{}</text>"#, report.title())?;
    let mut rows = Vec::from_iter(report.rows());
    rows.sort_by(|a, b| b.spread(0).median.total_cmp(&a.spread(0).median));
    let middle = |index: usize| heading + ROW * (index as f64 + 0.8);
    for (index, row) in rows.iter().enumerate() {
        let (y, label) = (middle(index) + 4.0, row.contestant.label());
        writeln!(out, r#"<text x="10" y="{y:.0}">{label}</text>"#)?;
    }

    let room = WIDTH - LABELS_WIDTH;
    let last = report.columns().len() - 1;
    for (column, left, width) in [(0, 0.0, room * 0.62), (last, room * 0.64, room * 0.36)] {
        let (figure, left) = (&report.columns()[column], LABELS_WIDTH + left);
        writeln!(out, r#"<text class="unit" x="{left:.0}" y="{heading}">{}</text>"#, figure.unit)?;
        let longest = rows.iter().map(|row| row.spread(column).high).fold(0.0, f64::max);
        let length = |value: f64| value / longest * (width - NUMBER_WIDTH);
        for (index, row) in rows.iter().enumerate() {
            let Spread { low, median, high } = row.spread(column);
            let class = if row.contestant.is_ours() { "ours" } else { "theirs" };
            let (y, bar, from, to) = (middle(index), length(median), length(low), length(high));
            writeln!(
                out,
                "<g transform=\"translate({left:.0} {y:.0})\">\
                 <rect class=\"{class}\" y=\"-8\" width=\"{bar:.1}\" height=\"16\"/>\
                 <line x1=\"{from:.1}\" x2=\"{to:.1}\"/>\
                 <text x=\"{:.1}\" y=\"4\">{median:.*}</text></g>",
                to + 6.0,
                figure.decimals
            )?;
        }
    }
    Ok(middle(rows.len()) - ROW / 2.0)
}
