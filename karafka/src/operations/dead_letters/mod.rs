//! Lists dead letters, and sends them back to their source topics.

mod duplicates;
pub mod letter;
pub mod list;
pub mod replay;
mod sending;
mod singles;
mod topic;

pub use self::singles::LetterId;
use super::selection::SelectedRoute;
use super::{Context, OperationError, Result, Selection};

/// The selected routes that have a dead-letter topic.
fn select<'a>(context: &'a Context<'a>, selection: &Selection) -> Result<Vec<SelectedRoute<'a>>> {
    let mut selected = context.routes.select(selection)?;
    selected.retain(|it| it.dead_letter_topic().is_some());
    if selected.is_empty() {
        return Err(OperationError::invalid(
            "none of the chosen routes has a dead-letter topic",
            "choose one that has a `#[dead_letter_queue]`, by the topic that it reads",
        ));
    }
    Ok(selected)
}
