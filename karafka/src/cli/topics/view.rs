//! What `topics` prints. `docs/commands.md` describes the JSON.

use serde::Serialize;

use crate::cli::output::View;
use crate::client::TopicSettings;
use crate::text::Escaped;

#[derive(Serialize)]
pub struct Changes {
    pub topics: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Entry {
    pub cluster: Option<String>,
    pub topic: String,
    pub exists: bool,
    pub state: State,
    pub changes: Vec<Change>,
    pub impossible: Vec<String>,
    pub warnings: Vec<String>,
}

/// What the route table asks of a topic.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Declared,
    DeadLetters,
    Undeclared,
}

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Change {
    Create { partitions: Option<i32>, replication: Option<i32>, config: TopicSettings },
    AddPartitions { from: i32, to: i32 },
    Set { name: String, from: String, to: String },
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.topics.iter().all(|entry| entry.changes.is_empty())
    }
}

impl View for Changes {
    fn text(&self) -> String {
        let count = |of: fn(&Entry) -> usize| self.topics.iter().map(of).sum::<usize>();
        let mut summary = match count(|entry| entry.changes.len()) {
            0 => "Nothing to change".into(),
            1 => "1 change".into(),
            changes => format!("{changes} changes"),
        };
        if let impossible @ 1.. = count(|entry| entry.impossible.len()) {
            summary += &format!("; {impossible} cannot be made");
        }
        format!("{}\n{summary}.\n", self.topics.iter().map(Entry::text).collect::<String>())
    }
}

impl Entry {
    pub fn title(&self) -> String {
        match &self.cluster {
            Some(cluster) => format!("{} (cluster {cluster})", self.topic),
            None => self.topic.clone(),
        }
    }

    fn text(&self) -> String {
        let mut lines = Vec::from_iter(self.changes.iter().flat_map(Change::lines));
        lines.extend(self.impossible.iter().map(|text| format!("! cannot: {text}")));
        let state = match (&self.state, lines.is_empty()) {
            (State::Declared, true) => "as declared",
            (State::Declared, false) if !self.exists => "does not exist",
            (State::Declared, false) => "not as declared",
            (State::DeadLetters, _) => "takes dead letters",
            (State::Undeclared, _) => "not declared",
        };
        lines.extend(self.warnings.iter().map(|text| format!("! warning: {text}")));
        let lines = lines.iter().map(|line| format!("  {}\n", Escaped(line)));
        format!("{}: {state}\n{}", Escaped(&self.title()), lines.collect::<String>())
    }
}

impl Change {
    fn lines(&self) -> Vec<String> {
        match self {
            Self::Create { partitions, replication, config } => {
                let [partitions, replication] = [partitions, replication]
                    .map(|number| number.map_or("default".into(), |it| it.to_string()));
                let first = format!("+ create: partitions={partitions}, replication={replication}");
                let settings = config.iter().map(|(name, value)| format!("    {name}={value}"));
                [first].into_iter().chain(settings).collect()
            }
            Self::AddPartitions { from, to } => vec![format!("~ partitions: {from} -> {to}")],
            Self::Set { name, from, to } => vec![format!("~ {name}: {from} -> {to}")],
        }
    }
}
