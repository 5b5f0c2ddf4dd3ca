//! The `messages` command.

use std::path::PathBuf;

use super::dead_letters::with_visible_ends;
use super::flags::SelectionFlags;
use super::output::View;
use crate::operations::messages::{Bound, Messages, MessagesRequest, Shown, ShownMessage, Unread};
use crate::operations::{Context, OperationError, Position, Result};
use crate::text::Escaped;

#[derive(Debug, clap::Args)]
pub(super) struct MessagesCommand {
    #[command(flatten)]
    flags: SelectionFlags,
    /// Only this partition
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Begin here: earliest, an offset, a time with its zone, or latest for the last ones
    #[arg(long, value_name = "POSITION", value_parser = Position::parse, default_value = "earliest")]
    #[arg(allow_negative_numbers = true)]
    offset: Position,
    /// Show this many
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000))]
    limit: u32,
    /// Only messages with this key
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
    /// Only messages with this text in the key, the payload or a header
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Do not cut keys and payloads at 4 KiB
    #[arg(long)]
    full: bool,
    /// Write the bytes of the first message's payload to this new file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

impl MessagesCommand {
    pub async fn run(self, context: &Context<'_>) -> Result {
        let selection = self.flags.selection();
        let [topic] = &selection.topics[..] else {
            return Err(OperationError::invalid(
                "messages are shown for one topic",
                "pass one `--topic`",
            ));
        };
        let usual = MessagesRequest::new(topic, self.offset);
        let request = MessagesRequest {
            groups: selection.groups,
            partition: self.partition,
            limit: if self.save.is_some() { 1 } else { self.limit as usize },
            key: self.key,
            text: self.search,
            cut_at: if self.full { usize::MAX } else { usual.cut_at },
            with_raw_payloads: self.save.is_some(),
            ..usual
        };
        let found = request.read(context, self.flags.common.deadline()).await?;
        if let Some(file) = self.save {
            let payload = found.messages.first().and_then(|it| it.raw_payload.as_ref());
            let payload = payload.ok_or_else(|| {
                OperationError::failed("there is no payload to save", "choose another message")
            })?;
            let created = std::fs::File::create_new(&file);
            created.and_then(|mut it| std::io::Write::write_all(&mut it, payload)).map_err(
                |error| {
                    let cause = format!("cannot write `{}`: {error}", file.display());
                    OperationError::failed(cause, "name a file that does not exist yet")
                },
            )?;
        }
        self.flags.common.output.show(&found)
    }
}

impl View for Messages {
    fn text(&self) -> String {
        let mut blocks = Vec::from_iter(self.messages.iter().map(ShownMessage::text));
        if self.messages.is_empty() {
            blocks.push(format!("No message is found among {}.\n", self.read_records));
        }
        if let Some((bound, Unread { partition, from, .. })) =
            self.stopped_by.zip(self.unread.first())
        {
            let why = match bound {
                Bound::Limit => "There is more".into(),
                _ => format!("It stopped after reading {} messages", self.read_records),
            };
            let others = Vec::from_iter(self.unread[1..].iter().map(|it| it.partition.to_string()));
            let others = match others.len() {
                0 => String::new(),
                1..=20 => format!(" These partitions are not read either: {}.", others.join(", ")),
                count => format!(" {count} later partitions are not read either."),
            };
            blocks.push(format!(
                "{why}; go on with --partition {partition} --offset {from}.{others}\n"
            ));
        }
        blocks.join("\n")
    }
}

impl View for ShownMessage {
    fn text(&self) -> String {
        let time = self.time.as_deref().unwrap_or("no time");
        let mut text = format!("partition {} at {}, {time}\n", self.partition, self.offset);
        text += &line("key", "", self.key.as_ref());
        text += &line("payload", "", self.payload.as_ref());
        for header in &self.headers {
            text += &line("header", &format!("{}: ", header.name), header.value.as_ref());
        }
        text
    }
}

fn line(label: &str, name: &str, shown: Option<&Shown>) -> String {
    let value = with_visible_ends(shown.map(|it| &*it.text));
    let notes = shown.into_iter().flat_map(|it| {
        [
            it.is_hex().then(|| "hex".to_owned()),
            it.schema_id.as_ref().map(|id| format!("schema {id}")),
            it.cut.then(|| format!("cut; {} bytes in all", it.bytes)),
            it.problem.clone(),
        ]
    });
    let notes = Vec::from_iter(notes.flatten()).join("; ");
    let notes = if notes.is_empty() { notes } else { format!("  ({notes})") };
    format!("  {label:8} {}\n", Escaped(&format!("{name}{value}{notes}")))
}
