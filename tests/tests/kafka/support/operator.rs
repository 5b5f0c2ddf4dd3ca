//! Runs `operated_app` as an operator would, with fresh names for its groups and topics.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use karafka_tests::{Sandbox, eventually, fresh_name};
use serde_json::Value;

/// Each group of the app, with its topics.
const TABLE: [(&str, &[&str]); 2] =
    [("billing", &["orders"]), ("timers", &["reminders", "expiries"])];

const ESTATE: [(&str, &[&str]); 2] =
    [("sales", &["carts", "visits", "prices"]), ("archive", &["receipts", "purges"])];

pub struct Operator {
    sandbox: Sandbox,
    prefix: String,
    table: &'static str,
    variables: Vec<(&'static str, String)>,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Operator {
    /// Writes the app's `karafka.toml`. It creates no topic.
    pub fn new(brokers: &str) -> Self {
        let settings = format!("brokers = [\"{brokers}\"]\n");
        Self::with("main", &TABLE, ("billing", "orders"), settings)
    }

    /// For the table with declarations and two clusters. `settings` are lines of the file, such as the brokers.
    pub fn of_estate(settings: &str) -> Self {
        Self::with("estate", &ESTATE, ("sales", "carts"), format!("{settings}\n"))
    }

    /// `failing` is the route that has a dead-letter topic.
    fn with(
        table: &'static str,
        groups: &[(&str, &[&str])],
        failing: (&str, &str),
        mut file: String,
    ) -> Self {
        let (sandbox, prefix) = (Sandbox::new().unwrap(), fresh_name());
        for &(group, topics) in groups {
            file += &format!("groups.{group}.name = \"{prefix}-{group}\"\n");
            for topic in topics {
                file += &format!("groups.{group}.topics.{topic}.name = \"{prefix}-{topic}\"\n");
            }
        }
        let (group, topic) = failing;
        file += &format!(
            "groups.{group}.topics.{topic}.dead_letter_queue.topic = \"{prefix}-{topic}.dlq\"\n"
        );
        fs::write(sandbox.folder().join("karafka.toml"), file).unwrap();
        Self { sandbox, prefix, table, variables: Vec::new() }
    }

    /// For the table with patterns, whose names are fixed: only one test on a broker can use it.
    pub fn with_patterns(brokers: &str) -> Self {
        let operator = Self::new(brokers);
        let settings = format!("brokers = [\"{brokers}\"]\n");
        fs::write(operator.sandbox.folder().join("karafka.toml"), settings).unwrap();
        Self { table: "patterns", ..operator }
    }

    /// For the table `contracts` or `misfits`. It renames the topics of the former.
    pub fn of_contracts(table: &'static str, brokers: &str, registry: &str) -> Self {
        let operator = Self::new(brokers);
        let mut file = format!("brokers = \"{brokers}\"\nschema_registry.url = [\"{registry}\"]\n");
        for topic in ["orders", "customers", "parcels", "refunds"] {
            file += &format!("[topics.{topic}]\nname = \"{}\"\n", operator.name(topic));
        }
        fs::write(operator.sandbox.folder().join("karafka.toml"), file).unwrap();
        Self { table, ..operator }
    }

    /// For the table with a recurring task and a lookup table.
    pub fn of_jobs(brokers: &str) -> Self {
        let operator = Self::new(brokers);
        let [group, rates] = ["reports", "rates"].map(|name| operator.name(name));
        let file = format!(
            "brokers = '{brokers}'\ntopics.rates = {{ name = '{rates}', max_size = '64MiB' }}\n\
             [groups.reports]\nname = '{group}'\ntopics.nightly.recurring.cron = '15 4 * * *'\n"
        );
        fs::write(operator.sandbox.folder().join("karafka.toml"), file).unwrap();
        Self { table: "jobs", ..operator }
    }

    /// Gives threads that outlive `main` the time to stumble over what the exit has freed.
    pub fn exiting_slowly(self) -> Self {
        self.with_variable("OPERATED_SLOW_EXIT", "1")
    }

    pub fn with_variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// What a group or a topic of the code is called on the broker.
    pub fn name(&self, declared: &str) -> String {
        format!("{}-{declared}", self.prefix)
    }

    /// It is killed with the operator.
    pub fn serve(&self) -> Child {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, arguments: &[&str]) -> Child {
        self.sandbox.spawn(self.app().args(arguments).stderr(self.file("server.log"))).unwrap()
    }

    /// Changes the settings file, as in another environment.
    pub fn replace_setting(&self, old: &str, new: &str) {
        let file = self.text("karafka.toml").replace(old, new);
        fs::write(self.sandbox.folder().join("karafka.toml"), file).unwrap();
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        let ran = self.run_into(arguments, self.file("stdout").into());
        Ran { stdout: self.text("stdout"), ..ran }
    }

    /// Leaves a command running. It is killed with the operator.
    pub fn start(&self, arguments: &[&str], stdout: Stdio) -> Child {
        let mut command = self.app();
        command.args(arguments).stdout(stdout).stderr(self.file("stderr"));
        self.sandbox.spawn(&mut command).unwrap()
    }

    /// Waits until the command that was started last has logged `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(text, || {
            let log = self.text("stderr");
            if log.contains(text) { Ok(()) } else { Err(log) }
        });
    }

    pub fn run_into(&self, arguments: &[&str], stdout: Stdio) -> Ran {
        let mut child = self.start(arguments, stdout);
        let status =
            eventually("the command to end", || child.try_wait().unwrap().ok_or(arguments));
        Ran { code: status.code(), stdout: String::new(), stderr: self.text("stderr") }
    }

    /// The output of a command that succeeds with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let ran = self.run(&[arguments, &["--json"]].concat());
        assert_eq!(ran.code, Some(0), "{ran:?}");
        serde_json::from_str(&ran.stdout).unwrap()
    }

    fn file(&self, name: &str) -> File {
        File::create(self.sandbox.folder().join(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.sandbox.folder().join(name)).unwrap()
    }

    fn app(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_operated_app"));
        command.env("OPERATED_TABLE", self.table);
        command.envs(self.variables.clone());
        command
    }
}

/// One field of each element of an array.
pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row.pointer(field).cloned().unwrap_or_default())
        .collect()
}

impl Ran {
    /// Any run of spaces counts as one.
    #[track_caller]
    pub fn assert_prints(&self, text: &str) -> &Self {
        let words = Vec::from_iter(self.stdout.split(' ').filter(|word| !word.is_empty()));
        let is_right = self.code == Some(0) && words.join(" ").contains(text);
        assert!(is_right, "no {text:?}; exit {:?}\n{}{}", self.code, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_fails(&self, code: i32, text: &str) {
        let is_right =
            self.code == Some(code) && self.stdout.is_empty() && self.stderr.contains(text);
        assert!(is_right, "not exit {code} with {text:?}: {self:?}");
    }
}
