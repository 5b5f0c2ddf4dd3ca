//! The `dead-letters` commands.

use std::collections::BTreeSet;

use indicatif::{ProgressBar, ProgressStyle};

use super::flags::{Confirmation, SelectionFlags};
use super::interrupt;
use super::output::View;
use super::table::Table;
use crate::operations::dead_letters::LetterId;
use crate::operations::dead_letters::list::{self, ListedLetter, Listing};
use crate::operations::dead_letters::replay::{self, LeftOutRoute, ReplayPlan, RouteReplay, Stray};
use crate::operations::{Context, Deadline, Position, Result};
use crate::text::Escaped;

#[derive(Debug, clap::Subcommand)]
pub(super) enum DeadLettersCommand {
    /// Show the letters that wait for a replay
    List {
        /// List this many, the oldest first
        #[arg(long, value_name = "N", default_value_t = 50)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
        limit: u32,
        /// Include the letters that a replay has passed
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        flags: SelectionFlags,
    },
    /// Send them back to where they came from
    Replay {
        /// Begin here, and not where the last replay ended: earliest, latest, an offset, or a time
        /// with its zone
        #[arg(long, value_name = "POSITION", value_parser = Position::parse)]
        #[arg(allow_negative_numbers = true)]
        from: Option<Position>,
        /// Send only this letter, by its partition and offset in the dead-letter topic; may be
        /// repeated
        #[arg(long, value_name = "PARTITION@OFFSET", value_parser = LetterId::parse)]
        #[arg(value_delimiter = ',', conflicts_with = "from")]
        only: Vec<LetterId>,
        #[command(flatten)]
        confirmation: Confirmation,
        #[command(flatten)]
        flags: SelectionFlags,
    },
}

impl DeadLettersCommand {
    pub async fn run(self, context: &Context<'_>) -> Result {
        match self {
            Self::List { limit, all, flags } => {
                let (selection, deadline) = (flags.selection(), flags.common.deadline());
                let listing =
                    list::read(context, &selection, limit as usize, all, deadline).await?;
                flags.common.output.show(&listing)
            }
            Self::Replay { from, only, confirmation, flags } => {
                let deadline = flags.common.deadline();
                let (selection, only) = (flags.selection(), BTreeSet::from_iter(only));
                let plan = match only.is_empty() {
                    true => replay::plan(context, &selection, from, deadline).await?,
                    false => replay::plan_only(context, &selection, only, deadline).await?,
                };
                let change = send(&plan, context, deadline);
                confirmation.carry_out(flags.common.output, &plan, change).await
            }
        }
    }
}

/// Applies the plan, until Ctrl-C. The progress bar is drawn only if standard error is a terminal.
async fn send(plan: &ReplayPlan<'_>, context: &Context<'_>, deadline: Deadline) -> Result {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} letters, {eta} left");
    let bar = ProgressBar::new(plan.letters).with_style(style.expect("the template is valid"));
    let outcome =
        plan.apply(context, deadline, &|sent| bar.set_position(sent), interrupt::listen()?).await;
    bar.finish_and_clear();
    outcome
}

impl View for Listing {
    fn text(&self) -> String {
        let mut blocks = Vec::from_iter(self.letters.iter().map(ListedLetter::text));
        let notes = [
            self.letters.is_empty().then_some("No dead letter is waiting.\n"),
            self.more.then_some("There are more; raise --limit to see them.\n"),
            self.open_transaction.then_some("An open transaction may hide further letters.\n"),
        ];
        blocks.extend(notes.into_iter().flatten().map(str::to_owned));
        let missing = |topic: &String| format!("The topic `{}` does not exist.\n", Escaped(topic));
        blocks.extend(self.missing_topics.iter().map(missing));
        blocks.join("\n")
    }
}

impl View for ListedLetter {
    fn text(&self) -> String {
        fn known(value: &Option<impl ToString>) -> String {
            value.as_ref().map_or("?".into(), ToString::to_string)
        }
        let source = format!(
            "{}/{} at {}, group {}, attempts {}",
            known(&self.source_topic),
            known(&self.source_partition),
            known(&self.source_offset),
            known(&self.group),
            known(&self.attempts)
        );
        let [key, payload] = [&self.key, &self.payload].map(|it| with_visible_ends(it.as_deref()));
        let lines = [
            ("source", Some(&*source)),
            ("error", self.error.as_deref()),
            ("key", Some(&*key)),
            ("payload", Some(&*payload)),
            ("problem", self.problem.as_deref()),
        ];
        let Self { topic, partition, offset, time, .. } = self;
        let replayed = if self.replayed { ", replayed" } else { "" };
        let mut text = format!("{}/{partition} at {offset}, {time}{replayed}\n", Escaped(topic));
        for (label, value) in lines {
            text.extend(value.map(|value| format!("  {label:8} {}\n", Escaped(value))));
        }
        text
    }
}

/// Escapes a space at either end, which would otherwise look like the listing's padding.
pub(super) fn with_visible_ends(text: Option<&str>) -> String {
    const SPACE: &str = r"\u{20}";
    match text {
        None => "(null)".into(),
        Some("") => "(empty)".into(),
        Some(text) => {
            let text = text.strip_prefix(' ').map_or(text.into(), |rest| format!("{SPACE}{rest}"));
            text.strip_suffix(' ').map(|rest| format!("{rest}{SPACE}")).unwrap_or(text)
        }
    }
}

impl View for ReplayPlan<'_> {
    fn text(&self) -> String {
        let mut table = Table::new(["GROUP", "FROM", "TO", "LETTERS"]);
        for route in &self.routes {
            for (topic, letters) in &route.found.targets {
                table.row([&route.group, &route.dead_letter_topic, topic, letters]);
            }
        }
        let summary = match self.letters {
            0 => "There is no dead letter to send.\n".into(),
            _ => format!(
                "Send these dead letters back to the partitions that they came from:\n\n{table}\n\
                 Every group that reads those topics gets them again, behind newer messages.\n"
            ),
        };
        let mut text = self.routes.iter().fold(summary, |text, route| text + &notes(route));
        for LeftOutRoute { topic, dead_letter_topic, consumed_by, .. } in &self.left_out {
            let [topic, queue, group] =
                [topic, dead_letter_topic, consumed_by].map(|it| Escaped(it));
            text += &format!(
                "`{queue}` is left out, since the group `{group}` consumes it and may have handled \
                 its letters. `--topic '{topic}'` sends them anyway.\n"
            );
        }
        text
    }
}

fn notes(route: &RouteReplay<'_>) -> String {
    let (topic, queue) = (Escaped(route.topic), Escaped(route.dead_letter_topic));
    let (found, mut notes) = (&route.found, String::new());
    if found.partitions.is_empty() {
        notes += &format!("The topic `{queue}` does not exist.\n");
    }
    if !route.has_progress && !found.targets.is_empty() {
        notes += &format!("No earlier replay of `{topic}` is on record.\n");
    }
    if found.repeats > 0 {
        notes += &format!("Letters of `{topic}` that were replayed before: {}.\n", found.repeats);
    }
    if found.duplicates > 0 {
        notes += &format!(
            "Letters of `{topic}` that are not sent, since another has the same message: {}.\n",
            found.duplicates
        );
    }
    if found.skipped > 0 {
        notes +=
            &format!("Waiting letters of `{topic}` that --from gives up: {}.\n", found.skipped);
    }
    if found.open_transaction {
        notes += &format!("What an open transaction hides in `{queue}` waits for next time.\n");
    }
    if found.stray_count > 0 {
        notes += &format!("Letters in `{queue}` that are not sent: {}.\n", found.stray_count);
    }
    for Stray { partition, offset, problem } in &found.strays {
        notes += &format!("  partition {partition} at {offset}: {}\n", Escaped(problem));
    }
    notes
}
