//! `--yes`, without which a command only shows what it would change.

use clap::{Arg, ArgAction};
use serde::Serialize;

use super::arguments::Levels;
use super::error::Result;
use super::output::{Output, View};

const FLAG: &str = "yes";

#[derive(Clone, Copy, Debug)]
pub(super) struct Confirmation {
    is_given: bool,
}

#[derive(Serialize)]
struct Outcome<'a, P> {
    plan: &'a P,
    applied: bool,
    #[serde(skip)]
    is_empty: bool,
}

impl Confirmation {
    pub fn flag() -> Arg {
        (Arg::new(FLAG).long(FLAG).action(ArgAction::SetTrue))
            .help("Carry out the plan; without this, it is only shown")
    }

    pub fn read(arguments: Levels<'_>) -> Self {
        Self { is_given: arguments.is_set(FLAG) }
    }

    /// Shows a plan that has nothing to carry out.
    pub fn not_needed(output: Output, plan: &impl View) -> Result {
        output.narrate(&plan.text())?;
        output.show(&Outcome { plan, applied: false, is_empty: true })
    }

    /// Shows `plan`, and awaits `change` only with `--yes`.
    pub async fn carry_out(
        self,
        output: Output,
        plan: &impl View,
        change: impl Future<Output = Result>,
    ) -> Result {
        output.narrate(&plan.text())?;
        if self.is_given {
            change.await?;
        }
        output.show(&Outcome { plan, applied: self.is_given, is_empty: false })
    }
}

impl<P: Serialize> View for Outcome<'_, P> {
    fn text(&self) -> String {
        match self.applied {
            _ if self.is_empty => String::new(),
            true => "\nDone.\n".into(),
            false => "\nNothing was changed. Add --yes to carry this out.\n".into(),
        }
    }
}
