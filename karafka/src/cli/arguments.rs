//! Reads the arguments. The values of settings are left for `Config` to judge, so that their
//! mistakes are listed with those of the file and the environment, in the same words.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches, value_parser};
use karafka_rules::{Problem, Property};

use super::redaction::safe_to_show;
use super::route_filter::RouteFilter;
use super::{
    dead_letters, lag, messages, offsets, orders, routes, schedules, schemas, status, topics,
};
use crate::config::{APP_SETTINGS, AppSetting, Config, Key, Level, Source, dashboard, registry};

const FILE: &str = "config";
const DASHBOARD: &str = "dashboard";
const PROPERTY: &str = "property";
const REGISTRY: &str = "schema-registry";

const AFTER_HELP: &str = "\
Each setting can also be a variable (KARAFKA_COMMIT_INTERVAL, KARAFKA_KAFKA_SESSION_TIMEOUT_MS) or a
key of the file (commit_interval). Flags win over variables, and variables over the file.

Signals: INT or TERM stops, a second one forces the stop, TSTP takes no more work.
Exit codes: 0 clean, 1 failed, 2 wrong usage or settings, 3 forced.";

/// A Kafka app
#[derive(clap::Parser)]
#[command(name = "app")]
struct Arguments {
    #[command(flatten)]
    filter: RouteFilter,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Consume until stopped (the default command)
    Server(RouteFilter),
    /// Serve the dashboard, without consuming
    #[cfg(feature = "dashboard")]
    Dashboard,
    /// Show the routes, with their effective options
    Routes(routes::RoutesCommand),
    /// Bring the topics to their declared state
    #[command(subcommand, arg_required_else_help = false)]
    Topics(topics::TopicsCommand),
    /// Check the contracts' schemas against the registry, and register them
    #[command(subcommand, arg_required_else_help = false)]
    Schemas(schemas::SchemasCommand),
    /// Show each partition's committed offset, lag and metadata
    Lag(lag::LagCommand),
    /// Show each running process, its partitions, and what is stuck or paused
    Status(status::StatusCommand),
    /// Show or search a topic's messages
    Messages(messages::MessagesCommand),
    #[command(flatten)]
    Order(orders::OrderCommand),
    /// Change committed offsets
    #[command(subcommand, arg_required_else_help = false)]
    Offsets(offsets::OffsetsCommand),
    /// Show failed messages, and send them back
    #[command(subcommand, arg_required_else_help = false)]
    DeadLetters(dead_letters::DeadLettersCommand),
    /// Show each scheduler's state and its pending schedules
    Schedules(schedules::SchedulesCommand),
}

/// What the arguments ask for.
#[derive(Debug)]
pub(super) struct Invocation {
    pub command: Command,
    pub file: Option<PathBuf>,
    pub flags: Config,
}

impl Invocation {
    /// The error may also be the help, if that was asked for.
    pub fn parse(arguments: Vec<OsString>) -> Result<Self, clap::Error> {
        let mut grammar = grammar();
        let matches = (grammar.try_get_matches_from_mut(&arguments))
            .map_err(|error| safe_to_show(error, &mut grammar, &arguments))?;
        let Arguments { filter, command } = Arguments::from_arg_matches(&matches)?;
        let command = match command {
            None => Command::Server(filter),
            Some(Command::Server(later)) => Command::Server(filter.followed_by(later)),
            Some(command) if filter.is_all() => command,
            Some(_) => {
                let message = "`--only` and `--except` are for `server`; other commands take `--group` \
                           or `--topic`\n";
                return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
            }
        };
        let mut invocation = Self { command, file: None, flags: Config::new() };
        let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
        levels.for_each(|level| invocation.read_flags(level));
        Ok(invocation)
    }

    fn read_flags(&mut self, matches: &ArgMatches) {
        for file in matches.get_many::<OsString>(FILE).into_iter().flatten() {
            self.file = Some(file.into());
        }
        for setting in APP_SETTINGS {
            let source = Source::Flag(format!("--{}", flag_name(setting)));
            for text in self.texts(matches, setting.name, &source) {
                self.flags.set(source.clone(), Key::App(setting), text);
            }
        }
        let source = Source::Flag(format!("--{REGISTRY}"));
        for text in self.texts(matches, REGISTRY, &source) {
            self.flags.set(source.clone(), Key::Registry(None, registry::URL), text);
        }
        for name in [DASHBOARD, dashboard::LISTEN] {
            let source = Source::Flag(format!("--{name}"));
            for text in self.texts(matches, name, &source) {
                self.flags.set(source.clone(), Key::Dashboard(dashboard::LISTEN), text);
            }
        }
        let source = Source::Flag("-X".into());
        for text in self.texts(matches, PROPERTY, &source) {
            match text.split_once('=') {
                Some((name, value)) => {
                    let key = Key::property(Level::App, name.trim());
                    self.flags.set(source.clone(), key, value);
                }
                None => self.flags.refuse(&source, lacks_value(text)),
            }
        }
    }

    fn texts<'a>(&mut self, matches: &'a ArgMatches, id: &str, source: &Source) -> Vec<&'a str> {
        let values = matches.try_get_many::<OsString>(id).ok().flatten().into_iter().flatten();
        values.filter_map(|value| self.flags.utf8(source, value)).collect()
    }
}

/// Shows `text` only as far as it looks like a name, since the rest may be a secret.
fn lacks_value(text: &str) -> Problem {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
    let name = words.next().filter(|name| Property::find(name).is_some());
    Problem::new(
        "there is no `=` between a property and its value",
        format!("write `-X {}=value`", name.unwrap_or("property")),
    )
}

fn flag_name(setting: &AppSetting) -> String {
    setting.name.replace('_', "-")
}

/// The flags are repeated on each command and not `global`, with which clap would drop a `-X`
/// before the command in favour of one behind it.
fn grammar() -> clap::Command {
    fn with_settings_flags(command: clap::Command) -> clap::Command {
        let command = command.next_help_heading("Settings").args(flags());
        command.after_help(AFTER_HELP).mut_subcommands(with_settings_flags)
    }
    let address = |id| flag(id).long(id).value_name("IP:PORT");
    let beside = address(DASHBOARD).help("Also serve the dashboard, as on 127.0.0.1:8081");
    let listen = address(dashboard::LISTEN).help("Where to serve it [default: 127.0.0.1:8081]");
    let with_address = |command: clap::Command| match command.get_name() {
        "app" | "server" => command.arg(&beside),
        DASHBOARD => command.arg(&listen),
        _ => command,
    };
    with_settings_flags(with_address(Arguments::command()).mut_subcommands(with_address))
}

fn flag(id: &'static str) -> Arg {
    Arg::new(id).value_parser(value_parser!(OsString)).action(ArgAction::Append)
}

fn flags() -> Vec<Arg> {
    let settings = APP_SETTINGS.map(|setting| {
        let flag = flag(setting.name).long(flag_name(setting)).help(setting.help);
        match setting.placeholder {
            Some(placeholder) => flag.value_name(placeholder),
            None => flag.num_args(0).default_missing_value("true"),
        }
    });
    let property = (flag(PROPERTY).short('X').value_name("PROPERTY=VALUE"))
        .help("Set a librdkafka property; may be repeated");
    let file = (flag(FILE).long(FILE).value_name("FILE"))
        .help("The settings file [default: karafka.toml, if it is there]");
    let registry = (flag(REGISTRY).long(REGISTRY).value_name("URL"))
        .help("The Schema Registry of the default cluster");
    settings.into_iter().chain([registry, property, file]).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;
    use std::time::Duration;

    use super::*;
    use crate::config::{Brokers, LogFormat};

    fn parse(line: &str) -> Result<Invocation, clap::Error> {
        let words = ["app"].into_iter().chain(line.split_terminator(' '));
        Invocation::parse(words.map(OsString::from).collect())
    }

    /// What the user is told, by clap or by the settings.
    fn complaint(line: &str) -> String {
        match parse(line) {
            Ok(invocation) => invocation.flags.producer_plan().err().unwrap().to_string(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_commands_and_flags_are_the_promised_ones() {
        fn list(path: &str, command: &clap::Command, lines: &mut Vec<String>) {
            lines.push(path.to_owned());
            for flag in command.get_arguments() {
                let long = flag.get_long().map(|long| format!("--{long}"));
                let name = long.or(flag.get_short().map(|short| format!("-{short}")));
                let shows_value = flag.get_action().takes_values() && !flag.is_positional();
                let value = flag.get_value_names().filter(|_| shows_value).and_then(<[_]>::first);
                let value = value.map(ToString::to_string).unwrap_or_default();
                let name = name.unwrap_or_else(|| format!("<{}>", flag.get_id()));
                let required = if flag.is_required_set() { "(required)" } else { "" };
                let words = [path, &name, &value, required];
                lines.push(Vec::from_iter(words.into_iter().filter(|it| !it.is_empty())).join(" "));
            }
            for below in command.get_subcommands() {
                list(&format!("{path} {}", below.get_name()), below, lines);
            }
        }
        let mut lines = Vec::new();
        list("app", &grammar(), &mut lines);
        crate::promised::check("commands.txt", lines);
    }

    #[test]
    fn every_flag_reaches_its_setting() {
        let invocation = parse(
            "--brokers a:1 --commit-interval 2s --drain-timeout=3s --shutdown-timeout 4s \
             --stall-after 5s --max-buffered 6MiB --log-format json --config other.toml",
        )
        .unwrap();
        assert!(matches!(invocation.command, Command::Server(_)));
        assert_eq!(invocation.file, Some("other.toml".into()));
        let values = invocation.flags.app_values();
        assert_eq!(values.brokers.as_deref(), Some("a:1"));
        assert_eq!(values.commit_interval, Duration::from_secs(2));
        assert_eq!(values.drain_timeout, Some(Duration::from_secs(3)));
        assert_eq!(values.shutdown_timeout, Duration::from_secs(4));
        assert_eq!(values.stall_after, Duration::from_secs(5));
        assert_eq!(values.max_buffered, 6 << 20);
        assert_eq!(values.log_format, LogFormat::Json);
    }

    #[test]
    fn flags_count_on_both_sides_of_the_command_and_the_last_wins() {
        let line = "-X client.id=a=b -X linger.ms=1 --embedded server -Xqueue.buffering.max.ms=2";
        let plan = parse(line).unwrap().flags.producer_plan().unwrap();
        let (brokers, properties) = (plan.brokers, plan.producer);
        assert!(matches!(brokers, Brokers::Embedded));
        let properties = Vec::from_iter(properties.iter().map(|(k, v)| format!("{k}={v}")));
        assert_eq!(properties, ["client.id=a=b", "queue.buffering.max.ms=2"]);
    }

    #[test]
    fn a_mistake_names_its_flag_and_the_fix() {
        for (line, expected) in [
            ("--broker a:1", "a similar argument exists: '--brokers'"),
            ("serve", "'server'"),
            ("schedules --timeout 5", "the duration \"5\" has no unit"),
            ("schedules --timeout 0s", "above zero"),
            ("schedules --yes", "unexpected argument '--yes'"),
            ("schedules cancel", "<ID>"),
            ("routes --json --mermaid", "cannot be used with"),
            ("topics", "plan, apply"),
            ("topics plan --yes", "unexpected argument '--yes'"),
            ("--http :80", "write an IP address and a port"),
            ("--stall-after 5", "--stall-after: the duration \"5\" has no unit"),
            ("--embedded --brokers a:1", "both set; see --brokers"),
            ("-X linger.ms", "write `-X linger.ms=value`"),
            ("-X lingr.ms=1", "did you mean `linger.ms`?"),
            ("-X sasl.password=x --embeded", "'--embedded'"),
            ("--\x1b[2J\n", "'--\\u{1b}[2J\\n'"),
        ] {
            let complaint = complaint(line);
            assert!(complaint.contains(expected), "{line}: {complaint}");
        }
    }

    #[test]
    fn no_slip_shows_a_password() {
        for line in [
            "-X sasl.password:hunter2",
            "-X sasl.password:hunter2==",
            "-X sasl.pasword=hunter2",
            "-X sasl.password hunter2",
            "-X sasl.password= hunter2",
            "-X sasl.password =hunter2",
            "server -Xsasl.password=my hunter2",
            "-X hunter2",
            "schedules -X sasl.password=my hunter2",
            "--sasl.password=hunter2",
            "sasl.password=hunter2",
            "-X linger.ms=1 sasl.password=hunter2",
            "--brokers me:hunter2@a:1",
            "--schema-registry me:hunter2@a:1",
            "--schema-registry http://me:1/hunter2@a",
        ] {
            let complaint = complaint(line);
            assert!(!complaint.contains("hunter2"), "{line}: {complaint}");
        }
    }

    #[test]
    fn only_a_path_may_be_other_than_utf8() {
        let with = |flag: &str| {
            Invocation::parse(vec!["app".into(), flag.into(), OsString::from_vec(vec![0xff])])
        };
        assert!(with("--config").unwrap().file.is_some());
        let error = with("-X").unwrap().flags.producer_plan().err().unwrap();
        assert!(error.to_string().starts_with("-X: its value is not UTF-8"));
        assert!(with("server").is_err());
    }
}
