//! A minute of the chaos run, and the proof that its checker can fail.

use std::fs;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use karafka_tests::Sandbox;

/// Gives the exit code and all that was printed. The evidence stays in `TMPDIR`.
fn chaos(arguments: &[&str]) -> (Option<i32>, String) {
    // Six brokers at once would starve the other tests.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let sandbox = Sandbox::new().unwrap();
    let printed = sandbox.folder().join("printed");
    let file = fs::File::create(&printed).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_chaos"));
    command.args(arguments).stdout(file.try_clone().unwrap()).stderr(file);
    let status = sandbox.spawn(&mut command).unwrap().wait().unwrap();
    (status.code(), fs::read_to_string(printed).unwrap())
}

#[test]
fn a_minute_of_chaos_breaks_no_promise() {
    let (code, printed) = chaos(&["--seed", "1", "--duration", "1m"]);
    assert_eq!(code, Some(0), "{printed}");
}

#[test]
fn the_checker_catches_a_planted_early_commit_and_a_planted_overtaking() {
    let (code, printed) =
        chaos(&["--seed", "1", "--duration", "8s", "--plant-early-commit", "--plant-overtaking"]);
    assert_eq!(code, Some(1), "{printed}");
    assert!(printed.contains("violations EarlyCommit"), "{printed}");

    let evidence = printed.lines().find_map(|line| line.strip_prefix("evidence")).unwrap().trim();
    let violations = fs::read_to_string(format!("{evidence}/violations.txt")).unwrap();
    assert!(violations.contains("was unfinished at"), "{violations}");
    let overtakes = |line: &str| line.contains("took up parking") && line.contains(", before ");
    assert!(violations.lines().any(overtakes), "{violations}");
    fs::remove_dir_all(evidence).unwrap();
}
