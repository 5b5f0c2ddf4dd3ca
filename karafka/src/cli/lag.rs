//! The `lag` command.

use std::time::Duration;

use super::flags::{SelectionFlags, positive_duration};
use super::interrupt;
use super::output::View;
use super::table::Table;
use crate::operations::lag::{GroupLag, LagReader, LagReport, PartitionLag, TopicLag};
use crate::operations::{Context, Result};
use crate::text::{Escaped, shortened};

/// The text cuts metadata and finished ranges at this many bytes. The JSON has them whole.
const LONGEST_CELL: usize = 80;

#[derive(Debug, clap::Args)]
pub(super) struct LagCommand {
    #[command(flatten)]
    flags: SelectionFlags,
    /// Repeat until Ctrl-C, with this long in between [default: 2s]
    #[arg(long, value_name = "INTERVAL", value_parser = positive_duration)]
    #[arg(num_args = 0..=1, default_missing_value = "2s")]
    watch: Option<Duration>,
}

impl LagCommand {
    pub async fn run(self, context: &Context<'_>) -> Result {
        let reader = LagReader::new(context, &self.flags.selection())?;
        let (output, read) =
            (self.flags.common.output, || reader.read(self.flags.common.deadline()));
        let Some(interval) = self.watch else {
            return output.show(&read().await?);
        };
        let interrupt = interrupt::listen()?;
        let rounds = async {
            let mut round: Result<LagReport> = Ok(read().await?);
            loop {
                match round {
                    Ok(report) => {
                        output.narrate(&format!("--- {}\n", report.at))?;
                        if !output.reaches_reader(&report)? {
                            return Ok(());
                        }
                    }
                    // People watch during an outage, so a failed round does not end the command.
                    Err(error) => {
                        let text = error.to_string();
                        tracing::warn!(target: "karafka", "{}", text.lines().next().unwrap_or_default());
                    }
                }
                tokio::time::sleep(interval).await;
                round = read().await;
            }
        };
        tokio::select! {
            ended = rounds => ended,
            () = interrupt => Ok(()),
        }
    }
}

impl View for LagReport {
    fn text(&self) -> String {
        Vec::from_iter(self.groups.iter().map(GroupLag::text)).join("\n")
    }
}

impl View for GroupLag {
    fn text(&self) -> String {
        let mut table =
            Table::new(["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "FINISHED", "METADATA"]);
        let mut notes = String::new();
        for TopicLag { topic, pattern, exists, partitions } in &self.topics {
            if !exists {
                notes += &match pattern.as_ref() == Some(topic) {
                    true => format!("No topic matches `{}`.\n", Escaped(topic)),
                    false => format!("The topic `{}` does not exist.\n", Escaped(topic)),
                };
            }
            for it in partitions {
                let or = |number: Option<i64>, word: &str| {
                    number.map_or(word.to_owned(), |number| number.to_string())
                };
                let cell = |text: String| match text.is_empty() {
                    true => "-".into(),
                    false => shortened(text, LONGEST_CELL),
                };
                let (committed, end) = (or(it.committed, "none"), or(it.end, "?"));
                let (finished, value) =
                    (cell(ranges(it)), cell(it.metadata.clone().unwrap_or_default()));
                let lag = or(it.lag, "?");
                table.row([topic, &it.partition, &committed, &end, &lag, &finished, &value]);
                let parked = it.parked.filter(|count| *count > 0).map(|count| match count {
                    1 => "1 message is parked".to_owned(),
                    _ => format!("{count} messages are parked"),
                });
                for note in note(it).into_iter().chain(parked) {
                    notes += &format!("{}/{}: {note}.\n", Escaped(topic), it.partition);
                }
            }
        }
        let title = format!("{}: lag {}\n", Escaped(&self.group), self.lag);
        let table = self.topics.iter().any(|it| it.exists).then(|| table.to_string());
        let blocks = [Some(title), table, Some(notes).filter(|notes| !notes.is_empty())];
        Vec::from_iter(blocks.into_iter().flatten()).join("\n")
    }
}

fn ranges(partition: &PartitionLag) -> String {
    let range = |&[first, last]: &[i64; 2]| match first == last {
        true => first.to_string(),
        false => format!("{first}-{last}"),
    };
    Vec::from_iter(partition.finished.iter().map(range)).join(",")
}

fn note(partition: &PartitionLag) -> Option<String> {
    let Some((start, end)) = partition.start.zip(partition.end) else {
        return Some("it has no leader".into());
    };
    match partition.committed? {
        offset if offset < start => {
            Some(format!("the log starts at {start}, so what lay between was deleted unread"))
        }
        offset if offset > end => Some("the commit lies beyond the log's end".into()),
        _ => None,
    }
}
