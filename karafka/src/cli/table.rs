//! Text in columns.

use std::fmt::{self, Display};

use crate::text::Escaped;

/// Escapes its cells.
pub(super) struct Table<const N: usize>(Vec<[String; N]>);

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N]) -> Self {
        Self(vec![headings.map(str::to_owned)])
    }

    pub fn row(&mut self, cells: [&dyn Display; N]) {
        self.0.push(cells.map(|cell| Escaped(&cell.to_string()).to_string()));
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A longer cell shifts the rest of its own row, instead of widening all.
        const WIDEST: usize = 80;
        let widths: [usize; N] = std::array::from_fn(|column| {
            let lengths = self.0.iter().map(|row| row[column].chars().count());
            lengths.filter(|&length| length <= WIDEST).max().unwrap_or(0)
        });
        self.0.iter().try_for_each(|row| {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            writeln!(f, "{}", cells.collect::<String>().trim_end())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_after_escaping() {
        let mut table = Table::new(["ID", "COUNT"]);
        table.row([&"é\n", &7]);
        assert_eq!(table.to_string(), "ID   COUNT\né\\n  7\n");
    }
}
