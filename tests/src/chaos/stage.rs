//! The brokers, the apps and the network between them, and how faults hit them.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{JoinHandle, sleep};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;

use super::Options;
use super::apps::App;
use super::evidence::{Life, Snapshot, Strike};
use super::journal::now;
use super::plan::{APPS, Blow, Fault, OTHER_BUILD, Planned, Trouble};
use super::rewrite::{self, Rewritten};
use super::workload::{
    DEAD_LETTERS, DISPATCHES, OUTPUT_PARTITIONS, OUTPUTS, Place, Route, Variant,
};
use crate::client::client_config;
use crate::{Cluster, Election, Proxy, Topic, block_on};

const TICK: Duration = Duration::from_millis(50);
/// Keeps a long run as light as a short one.
const MOST_PARTITIONS: usize = 8;
const ADMIN_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Stage {
    apps: Vec<App>,
    admin: AdminClient<DefaultClientContext>,
    cluster: Arc<Mutex<Cluster>>,
    /// Each with the time at which it is healed.
    in_force: Vec<(Instant, Strike)>,
    healed: Vec<Strike>,
    /// For each broker that is starting again, its strike in `healed`, which lasts until it is up.
    reviving: BTreeMap<usize, usize>,
    /// The rewrites that wait for all brokers to be up, and the one that is under way.
    due_rewrites: VecDeque<Fault>,
    rewrite: Option<JoinHandle<Rewritten>>,
    snapshots: BTreeMap<Place, Vec<Snapshot>>,
    folder: PathBuf,
    timeline: File,
}

impl Stage {
    pub fn set_up(options: &Options, variant: Variant, folder: &Path) -> Result<Self> {
        let cluster = Cluster::start()?;
        let address = cluster.address();
        for route in Route::ALL {
            let create = if route.is_fragile() { Election::topic } else { Topic::create };
            create(&address, route.topic(), route.first_partitions());
        }
        Topic::create(&address, DEAD_LETTERS, 1);
        Topic::create(&address, OUTPUTS, OUTPUT_PARTITIONS);
        Topic::create(&address, DISPATCHES, 2)
            .configure(&[("message.timestamp.type", "LogAppendTime")]);
        let app = |number| {
            let links = Proxy::start_for_each(&cluster.addresses())?;
            let other = options.other_build.as_ref().filter(|_| number == OTHER_BUILD);
            App::new(number, other.unwrap_or(&options.app), variant, links, folder)
        };
        Ok(Self {
            apps: (0..APPS).map(app).collect::<Result<_>>()?,
            admin: client_config(&address).create()?,
            cluster: Arc::new(Mutex::new(cluster)),
            in_force: Vec::new(),
            healed: Vec::new(),
            reviving: BTreeMap::new(),
            due_rewrites: VecDeque::new(),
            rewrite: None,
            snapshots: BTreeMap::new(),
            folder: folder.to_owned(),
            timeline: File::create(folder.join("timeline.log"))?,
        })
    }

    fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The brokers, past the proxies.
    pub fn address(&self) -> String {
        self.cluster().address()
    }

    /// Adds a line to the timeline, with the time as the logs and as the journals have it.
    pub fn note(&self, what: fmt::Arguments<'_>) {
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        let _ = writeln!(&self.timeline, "{time} {} {what}", now());
    }

    pub fn storm(&mut self, plan: Vec<Planned>, length: Duration) -> Result<()> {
        let (began, mut plan) = (Instant::now(), plan.into_iter().peekable());
        while began.elapsed() < length {
            let next = plan.next_if(|next| next.begins <= began.elapsed());
            // After the choice, so that all that was to end before it has ended.
            self.heal(|ends| ends <= Instant::now())?;
            self.tend()?;
            if let Some(Planned { fault, ends, .. }) = next {
                let strike = Strike { fault, began: now(), healed: 0 };
                if fault.is_rewrite() {
                    self.due_rewrites.push_back(fault);
                } else if self.strike(fault)? {
                    self.note(format_args!("{fault:?}"));
                    self.in_force.push((began + ends, strike));
                }
            }
            sleep(TICK);
        }
        Ok(())
    }

    pub fn heal_all(&mut self) -> Result<()> {
        self.heal(|_| true)
    }

    /// Restarts the apps that should run, and fails if a broker has ended by itself.
    pub fn tend(&mut self) -> Result<()> {
        for id in 0..Cluster::NODES {
            let is_hit =
                |(_, it): &(_, Strike)| matches!(it.fault, Fault::Broker(hit, _) if hit == id);
            if !self.in_force.iter().any(is_hit) {
                self.cluster().ensure_running(id)?;
                self.watch_revival(id);
            }
        }
        self.tend_rewrites()?;
        self.apps.iter_mut().try_for_each(App::tend)
    }

    fn tend_rewrites(&mut self) -> Result<()> {
        if let Some(thread) = self.rewrite.take_if(|thread| thread.is_finished()) {
            let (strike, old) = thread.join().ok().context("the brokers did not follow a fault")?;
            self.note(format_args!("healed {:?}, which began at {}", strike.fault, strike.began));
            self.healed.push(strike);
            old.into_iter()
                .for_each(|(place, it)| self.snapshots.entry(place).or_default().push(it));
        }
        let is_hit = self.in_force.iter().any(|(_, it)| matches!(it.fault, Fault::Broker(..)));
        if !is_hit
            && self.reviving.is_empty()
            && self.rewrite.is_none()
            && let Some(fault) = self.due_rewrites.pop_front()
        {
            self.note(format_args!("{fault:?}"));
            self.rewrite = Some(rewrite::start(fault, self.cluster.clone()));
        }
        Ok(())
    }

    fn is_rewriting(&self) -> bool {
        self.rewrite.is_some() || !self.due_rewrites.is_empty()
    }

    pub fn take_snapshots(&mut self) -> BTreeMap<Place, Vec<Snapshot>> {
        std::mem::take(&mut self.snapshots)
    }

    fn watch_revival(&mut self, id: usize) {
        let Some(&strike) = self.reviving.get(&id) else { return };
        self.healed[strike].healed = now();
        if self.cluster().is_listening(id) {
            self.reviving.remove(&id);
            self.note(format_args!("broker {id} is up"));
        }
    }

    pub fn has_all_brokers(&self) -> bool {
        self.reviving.is_empty() && !self.is_rewriting()
    }

    pub fn absent_app(&self) -> Option<String> {
        self.apps.iter().position(|app| !app.is_up()).map(|app| format!("app {app} is not up"))
    }

    pub fn save_health(&self) {
        self.apps.iter().for_each(App::save_health);
    }

    /// Gives all processes that there were, and all faults that hit.
    pub fn stop_apps(&mut self) -> Result<(Vec<Life>, Vec<Strike>)> {
        self.note(format_args!("stopping the apps"));
        for app in &mut self.apps {
            if !app.suffer(Blow::Stop)? {
                app.abandon()?;
            }
        }
        while !self.apps.iter().all(App::has_ended) {
            self.tend()?;
            sleep(TICK);
        }
        let lives = self.apps.iter().map(App::lives).collect::<Result<Vec<_>>>()?;
        Ok((lives.into_iter().flatten().collect(), self.healed.clone()))
    }

    /// Returns whether it hit.
    fn strike(&mut self, fault: Fault) -> Result<bool> {
        match fault {
            Fault::App(app, blow) => return self.apps[app].suffer(blow),
            Fault::Broker(..) if self.is_rewriting() => return Ok(false),
            Fault::Broker(id, Blow::Kill) => self.cluster().node(id).stop(),
            Fault::Broker(id, Blow::Stop) => self.cluster().shut_down(id),
            Fault::Broker(id, Blow::Freeze) => self.cluster().node(id).freeze(),
            Fault::Link { app, broker, trouble } => {
                let links = self.apps[app].links.iter().enumerate();
                for (_, link) in links.filter(|(id, _)| broker.is_none_or(|it| it == *id)) {
                    match trouble {
                        Trouble::Cut => link.cut(),
                        Trouble::Delay(round_trip) => link.delay(round_trip),
                        Trouble::Stall => link.stall(true),
                    }
                }
            }
            Fault::AddPartition(route) => return Ok(self.add_partition(route).is_some()),
            Fault::UncleanElection | Fault::Recreate(_) => unreachable!("`tend` starts these"),
        }
        Ok(true)
    }

    fn heal(&mut self, is_due: impl Fn(Instant) -> bool) -> Result<()> {
        let due: Vec<_> = self.in_force.extract_if(.., |(ends, _)| is_due(*ends)).collect();
        for (_, strike) in due {
            self.healed.push(Strike { healed: now(), ..strike });
            match strike.fault {
                Fault::App(app, _) => self.apps[app].heal(),
                Fault::Broker(id, Blow::Freeze) => self.cluster().node(id).thaw(),
                Fault::Broker(id, _) => {
                    self.cluster().revive(id)?;
                    self.reviving.insert(id, self.healed.len() - 1);
                }
                Fault::Link { trouble: Trouble::Cut, .. }
                | Fault::AddPartition(_)
                | Fault::UncleanElection
                | Fault::Recreate(_) => continue,
                Fault::Link { app, .. } => {
                    for link in &self.apps[app].links {
                        link.delay(Duration::ZERO);
                        link.stall(false);
                    }
                }
            }
            self.note(format_args!("healed {:?}", strike.fault));
        }
        Ok(())
    }

    /// The brokers may be in no state for it.
    fn add_partition(&self, route: Route) -> Option<()> {
        let metadata =
            self.admin.inner().fetch_metadata(Some(route.topic()), ADMIN_TIMEOUT).ok()?;
        let count = metadata.topics().first()?.partitions().len();
        let more =
            (count < MOST_PARTITIONS).then(|| NewPartitions::new(route.topic(), count + 1))?;
        let options = AdminOptions::new().request_timeout(Some(ADMIN_TIMEOUT));
        block_on(self.admin.create_partitions([&more], &options)).ok()?.pop()?.ok().map(drop)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        for (id, log) in self.cluster().log_files().iter().enumerate() {
            let _ = fs::copy(log, self.folder.join(format!("broker{id}.log")));
        }
    }
}
