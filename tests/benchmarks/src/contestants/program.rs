//! The programs that contestants run in. The peers' are built on demand, so that the default build
//! needs none of their packages and tools.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use karafka_tests::kafka_class_path;

/// The folder of this package.
pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    /// The benchmark itself.
    This,
    /// The binary `with-NAME`, which needs the cargo feature `NAME`.
    With(&'static str),
    Go,
    Java,
}

impl Program {
    pub fn build(self) -> Result<()> {
        match self {
            Self::This => Ok(()),
            Self::With(feature) => {
                let mut cargo = cargo();
                cargo.args(["build", "--package", env!("CARGO_PKG_NAME"), "--features", feature]);
                cargo.args(["--bin", &format!("with-{feature}")]);
                cargo.args((!cfg!(debug_assertions)).then_some("--release"));
                succeed(cargo.current_dir(PACKAGE))
            }
            Self::Go => {
                let mut go = Command::new("go");
                go.args(["build", "-o"]).arg(beside_this("franz-go")?);
                succeed(go.current_dir(Path::new(PACKAGE).join("peers/franz-go")))
            }
            Self::Java => {
                let mut javac = Command::new("javac");
                javac.args(["-proc:none", "-cp"]).arg(env::join_paths(kafka_class_path()?)?);
                javac.arg("-d").arg(beside_this("java")?);
                succeed(javac.arg(Path::new(PACKAGE).join("peers/java/Drain.java")))
            }
        }
    }

    /// The command, which takes the contestant's name and the job as two more arguments.
    pub fn command(self) -> Result<Command> {
        let mut command = Command::new(match self {
            Self::This => env::current_exe()?,
            Self::With(feature) => beside_this(&format!("with-{feature}"))?,
            Self::Go => beside_this("franz-go")?,
            Self::Java => "java".into(),
        });
        match self {
            Self::This | Self::With(_) => command.arg("compete"),
            Self::Go => &mut command,
            Self::Java => {
                let class_path = [beside_this("java")?].into_iter().chain(kafka_class_path()?);
                // With few cores, the serial collector is the fastest.
                command.args(["-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]);
                command.arg("-cp").arg(env::join_paths(class_path)?).arg("Drain")
            }
        };
        Ok(command)
    }
}

/// The cargo that runs the benchmark, or else the one on the path.
pub fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// A path in the folder where cargo puts binaries.
pub fn beside_this(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}

pub fn succeed(command: &mut Command) -> Result<()> {
    let tool = command.get_program().display().to_string();
    let status = command.status().with_context(|| {
        format!("cannot run `{tool}`: install it, or choose others with `--contestant`")
    })?;
    ensure!(status.success(), "`{tool}` ended with {status}");
    Ok(())
}
