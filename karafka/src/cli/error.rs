//! Turns the result of a command into a message and an exit code.

use super::Exit;
use super::logging::Log;
use crate::operations::Result;

pub(super) fn conclude(result: Result, log: Log) -> Exit {
    let Err(error) = result else { return Exit::Clean };
    log.fatal(&error);
    if error.is_invalid { Exit::BadUsage } else { Exit::Failed }
}
