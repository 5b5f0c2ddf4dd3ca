//! ZooKeeper, which an old broker has in place of a controller quorum.

use std::fs;

use anyhow::{Result, ensure};

use super::{Broker, SETTINGS_FILE, Tuning};

const ZOOKEEPER_SETTINGS_FILE: &str = "zookeeper.properties";

impl Broker {
    /// It listens on the controller's port, and outlasts the broker's restarts.
    pub(super) fn start_zookeeper(&self, overrides: &[String]) -> Result<()> {
        ensure!(
            !overrides.iter().any(|setting| setting.contains("controller.quorum.voters")
                || setting.contains("CONTROLLER://")),
            "a cluster or a secured broker needs Kafka 3.9 or later"
        );
        let (clients, zookeeper) = (self.client_port.address(), self.controller_port.address());
        let settings = format!(
            "{}\nzookeeper.connect={zookeeper}\nzookeeper.connection.timeout.ms=300000\n\
             broker.id=0\nlisteners=PLAINTEXT://{clients}\n{}\n",
            include_str!("node.properties"),
            overrides.join("\n")
        );
        fs::write(self.folder().join(SETTINGS_FILE), settings)?;
        let settings = format!(
            "dataDir=zookeeper\nclientPortAddress={}\nclientPort={}\n\
             admin.enableServer=false\nforceSync=no\n",
            zookeeper.ip(),
            zookeeper.port()
        );
        fs::write(self.folder().join(ZOOKEEPER_SETTINGS_FILE), settings)?;

        let main_class = "org.apache.zookeeper.server.ZooKeeperServerMain";
        let mut command = self.java.command(main_class, Tuning::QuickStart);
        let mut process = self.spawn_logged(command.arg(ZOOKEEPER_SETTINGS_FILE))?;
        // The sandbox kills it.
        std::thread::spawn(move || process.wait());
        Ok(())
    }

    /// A killed broker's id stays taken until its session with ZooKeeper has expired.
    pub(super) fn found_its_id_taken(&self) -> bool {
        self.log_tail().contains("NodeExistsException")
    }
}
