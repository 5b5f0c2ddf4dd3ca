//! Flags that choose among the names of the route table.

use clap::{Arg, ArgAction};
use karafka_rules::{Problem, did_you_mean, quoted};

use super::arguments::Levels;

/// The values of one such flag. Without any, everything is chosen.
#[derive(Debug)]
pub(super) struct Selection {
    flag: &'static str,
    names: Vec<String>,
}

impl Selection {
    pub fn flag(flag: &'static str) -> Arg {
        (Arg::new(flag).long(flag).value_name("NAME").action(ArgAction::Append))
            .help(format!("Only this {flag}, by its name on the broker; may be repeated"))
    }

    pub fn read(flag: &'static str, arguments: Levels<'_>) -> Self {
        Self { flag, names: arguments.all(flag) }
    }

    /// `kind` is what the candidates are, as in "schedules topic".
    pub fn choose<T>(
        &self,
        kind: &str,
        mut candidates: Vec<T>,
        name_of: impl Fn(&T) -> &str,
    ) -> Result<Vec<T>, Problem> {
        let known = Vec::from_iter(candidates.iter().map(&name_of));
        if let Some(unknown) = self.names.iter().find(|name| !known.contains(&name.as_str())) {
            let message = format!("--{}: this app has no {kind} {}", self.flag, quoted(unknown));
            return Err(Problem::new(message, did_you_mean(unknown, &known)));
        }
        let is_named = |it: &T| self.names.iter().any(|name| name == name_of(it));
        candidates.retain(|candidate| self.names.is_empty() || is_named(candidate));
        Ok(candidates)
    }
}
