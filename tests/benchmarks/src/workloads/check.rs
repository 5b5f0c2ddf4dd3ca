//! What a table of 200 routes adds to `cargo check`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;

use super::Workload;
use crate::contestants::Contestant;
use crate::contestants::program::{PACKAGE, beside_this, cargo, succeed};
use crate::report::Figure;

const ROUTES: usize = 200;

pub struct Check {
    folder: PathBuf,
}

impl Check {
    pub fn new() -> Result<Self> {
        let (folder, root) = (beside_this("routes")?, Path::new(PACKAGE).join("../.."));
        fs::create_dir_all(folder.join("src"))?;
        let manifest = format!(
            "[package]\nname = \"routes\"\nedition = \"2024\"\n[workspace]\n[dependencies]\n\
             karafka = {{ path = {:?} }}\nserde = {{ version = \"1\", features = [\"derive\"] }}\n",
            root.join("karafka")
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        fs::copy(root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
        Ok(Self { folder })
    }

    /// Checks the whole crate anew, but not its dependencies.
    fn seconds_with(&self, routes: usize) -> Result<f64> {
        fs::write(self.folder.join("src/lib.rs"), source(routes))?;
        let mut check = cargo();
        check.args(["check", "--quiet"]).env("CARGO_INCREMENTAL", "0");
        let start = Instant::now();
        succeed(check.current_dir(&self.folder))?;
        Ok(start.elapsed().as_secs_f64())
    }
}

/// Each route has a consumer of its own, and the options that a service would have.
fn source(routes: usize) -> String {
    let route = |number| {
        format!(
            r#"#[topic("orders-{number}")]
            #[retry(backoff = "500ms")]
            #[dead_letter_queue("orders-{number}.dlq", max_retries = 3)]
            #[virtual_partitions(max = 8, by = |m| Ok(m.payload()?.customer))]
            #[karafka::consumer(payload = Order)]
            struct Charge{number};

            impl Consumer for Charge{number} {{
                async fn consume(&mut self, batch: &Batch<Order>, ctx: &Ctx) -> karafka::Result {{
                    for message in batch {{
                        message.payload()?;
                        ctx.mark(message);
                    }}
                    Ok(())
                }}
            }}
            "#
        )
    };
    format!(
        r#"use karafka::prelude::*;

        #[derive(serde::Deserialize)]
        pub struct Order {{ customer: String }}

        #[karafka::routes]
        #[consumer_group("billing")]
        pub mod shop {{
            use crate::*;
            {}
        }}"#,
        String::from_iter((0..routes).map(route))
    )
}

impl Workload for Check {
    fn title(&self) -> String {
        format!("check, {ROUTES} routes")
    }

    fn run(&self, _: Contestant) -> Result<Vec<Figure>> {
        let (one, many) = (self.seconds_with(1)?, self.seconds_with(ROUTES)?);
        let figures = [("seconds added", many - one), ("seconds with one route", one)];
        Ok(figures.map(|(unit, value)| Figure { unit, decimals: 2, value }).into())
    }
}
