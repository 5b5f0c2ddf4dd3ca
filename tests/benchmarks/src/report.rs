//! Medians and ranges over the rounds, as a Markdown table.

use std::fmt;

use crate::contestants::Contestant;

/// One number of one run.
pub struct Figure {
    pub unit: &'static str,
    pub decimals: usize,
    pub value: f64,
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.*} {}", self.decimals, self.value, self.unit)
    }
}

/// The figures of one workload. The first of each run is the one that contestants are compared by.
pub struct Report {
    title: String,
    rows: Vec<Row>,
}

/// One figure over all rounds.
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

pub struct Row {
    pub contestant: Contestant,
    runs: Vec<Vec<Figure>>,
}

impl Row {
    pub fn spread(&self, column: usize) -> Spread {
        let mut values: Vec<f64> = self.runs.iter().map(|run| run[column].value).collect();
        values.sort_by(f64::total_cmp);
        let [low, median, high] = [0.0, 0.5, 1.0].map(|fraction| quantile(&values, fraction));
        Spread { low, median, high }
    }
}

impl Report {
    pub fn new(title: String, contestants: &[Contestant]) -> Self {
        let rows = contestants.iter().map(|&contestant| Row { contestant, runs: Vec::new() });
        Self { title, rows: rows.collect() }
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The figures of one run, for their units.
    pub fn columns(&self) -> &[Figure] {
        &self.rows[0].runs[0]
    }

    pub fn add(&mut self, contestant: Contestant, figures: Vec<Figure>) {
        let row = self.rows.iter_mut().find(|row| row.contestant == contestant);
        row.expect("a contestant of this report").runs.push(figures);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (runs, columns) = (&self.rows[0].runs, self.columns());
        let base = self.rows[0].spread(0).median;

        writeln!(f, "\n{}: median (range) of {} rounds\n", self.title, runs.len())?;
        write!(f, "| contestant |")?;
        columns.iter().try_for_each(|column| write!(f, " {} |", column.unit))?;
        writeln!(f, " {} against the first row |", columns[0].unit)?;
        writeln!(f, "|{}", "---|".repeat(columns.len() + 2))?;

        for row in &self.rows {
            write!(f, "| {} |", row.contestant.label())?;
            for (column, &Figure { decimals, .. }) in columns.iter().enumerate() {
                let Spread { low, median, high } = row.spread(column);
                write!(f, " {median:.decimals$} ({low:.decimals$} to {high:.decimals$}) |")?;
            }
            let (median, decimals) = (row.spread(0).median, columns[0].decimals);
            writeln!(f, " {:.2}x, {:+.decimals$} |", median / base, median - base)?;
        }
        Ok(())
    }
}

/// Interpolates between the two nearest of the sorted values.
pub fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    let rank = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

#[cfg(test)]
mod tests {
    use super::quantile;

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(quantile(&[1.0, 2.0, 4.0, 9.0], 0.5), 3.0);
        assert_eq!(quantile(&[1.0, 2.0, 9.0], 0.5), 2.0);
        assert_eq!(quantile(&[7.0], 0.99), 7.0);
    }
}
