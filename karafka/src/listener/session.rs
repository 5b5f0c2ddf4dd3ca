//! The life of one client: the listener's loop.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Listener;
use super::close::{Connection, Ending};
use super::commit::Commits;
use super::feed::{Feed, Flow};
use super::inbox::SlotId;
use super::lookup::{Asker, Lookups, Question};
use super::membership::Membership;
use super::pacing::Pacing;
use super::rebalance::Rebalance;
use super::slot::Slot;
use super::watch::Watch;
use crate::client::{ClientError, Code, ConsumerClient, Entry, Notice, idle_after};
use crate::consumer::Host;
use crate::sync::Detached;
use crate::worker::Move;

/// How often all partitions are looked over. The loop turns at least this often, which keeps the
/// client in its group.
const ROUND: Duration = Duration::from_millis(500);
/// How soon to look again at a feed that cannot start yet.
const SOON: Duration = Duration::from_millis(10);
/// After this long without progress, a partition gives back the memory that it borrowed.
const STUCK_AFTER: Duration = Duration::from_secs(2);

pub(super) struct Session {
    pub listener: Arc<Listener>,
    pub slots: BTreeMap<SlotId, Slot>,
    pub next_slot: SlotId,
    pub rebalances: VecDeque<Rebalance>,
    pub commits: Commits,
    pub ending: Ending,
    pub lookups: Lookups,
    watch: Watch,
    pub membership: Arc<Membership>,
    /// The partitions to attend to in this turn.
    pub woken: Vec<SlotId>,
    /// At most one for each slot.
    alarms: BTreeSet<(Instant, SlotId)>,
    /// Feeds that cannot start yet, and when they are tried again.
    waiting: BTreeSet<SlotId>,
    next_try: Instant,
    next_round: Instant,
    /// When the loop must turn again at the latest. Gathered anew in each turn.
    next_turn: Instant,
    /// Declared last, since the slots' queues must be gone before it.
    pub client: Detached<Connection>,
}

impl Session {
    pub fn open(listener: Arc<Listener>) -> Result<Self, ClientError> {
        let inbox = listener.inbox.clone();
        let topics: Vec<_> = listener.routes.iter().map(|route| route.subscription()).collect();
        let (properties, topics) =
            (listener.joining_properties()?, topics.iter().map(String::as_str));
        let client = Arc::new(ConsumerClient::new(&properties, topics, move || inbox.wake())?);
        let lookups = Lookups::start(listener.clone(), client.clone())
            .map_err(|error| ClientError::new(Code::FAILED, error.to_string()))?;
        let watch = Watch::start(listener.clone(), &client)
            .map_err(|error| ClientError::new(Code::FAILED, error.to_string()))?;
        let now = Instant::now();
        Ok(Self {
            slots: BTreeMap::new(),
            next_slot: 0,
            rebalances: VecDeque::new(),
            commits: Commits::new(
                listener.control.limits.commit_interval,
                Pacing::new(&properties),
                now,
            ),
            ending: Ending::default(),
            lookups,
            watch,
            membership: Membership::new(listener.clone(), &client),
            woken: Vec::new(),
            alarms: BTreeSet::new(),
            waiting: BTreeSet::new(),
            next_try: now,
            next_round: now,
            next_turn: now,
            client: Connection::new(client),
            listener,
        })
    }

    /// Returns after a stop, or with the error that made the client useless.
    pub fn serve(mut self) -> Result<(), ClientError> {
        loop {
            self.woken = self.listener.inbox.wait(self.next_turn);
            let now = Instant::now();
            #[cfg(feature = "fault-injection")]
            self.suffer_injected_fault();
            self.restart_recreated_topics();
            self.obey_order();
            if !self.ending.is_leaving() {
                self.read_notices(now);
            }
            self.rebalance(now);
            self.ring_alarms(now);
            if now >= self.next_round {
                self.make_round(now);
            }
            self.attend(now);

            self.next_turn = self.next_round;
            if let Some(result) = self.wind_down(now) {
                self.dispose();
                return result;
            }
            self.commit(now);
            self.plan_next_turn();
        }
    }

    pub fn turn_by(&mut self, deadline: Instant) {
        self.next_turn = self.next_turn.min(deadline);
    }

    fn plan_next_turn(&mut self) {
        let deadlines = [
            self.alarms.first().map(|&(at, _)| at),
            (!self.waiting.is_empty()).then_some(self.next_try),
            self.commits.next_deadline(),
            self.rebalances.front().and_then(Rebalance::next_deadline),
        ];
        deadlines.into_iter().flatten().for_each(|deadline| self.turn_by(deadline));
    }

    fn read_notices(&mut self, now: Instant) {
        if let Some(error) = self.watch.take_stranding() {
            self.break_down(error, now);
        }
        while let Some(notice) = self.client.poll() {
            self.watch.hear(&notice);
            if matches!(notice, Notice::Assign(_) | Notice::Revoke { .. }) {
                self.commits.end_wait(now);
            }
            match notice {
                Notice::Assign(partitions) => {
                    self.membership.confirm(now);
                    self.rebalances.push_back(Rebalance::Assign(partitions));
                }
                Notice::Revoke { partitions, lost } => self.begin_revocation(partitions, lost, now),
                Notice::Committed(code, results) => self.commit_ended(code, &results, now),
                Notice::Error(error) if error.code.is_unknown_topic() => {
                    self.lookups.check_topics()
                }
                Notice::Error(error) if error.code == Code::GROUP_AUTHORIZATION_FAILED => {
                    let subject = format!("cannot use the group `{}`", self.listener.id.group());
                    self.listener.report_problem(&subject, &error);
                }
                Notice::Error(error) => self.listener.report_problem("", &error),
                Notice::Steady(steady_for) => {
                    let Listener { control, id, .. } = &*self.listener;
                    control.with_post(id, |post| post.statistics = Some((now, steady_for)));
                }
                Notice::Fatal(error) => self.break_down(error, now),
            }
        }
    }

    fn ring_alarms(&mut self, now: Instant) {
        while let Some(&(_, id)) = self.alarms.first().filter(|(at, _)| *at <= now) {
            self.alarms.pop_first();
            if let Some(slot) = self.slots.get_mut(&id) {
                slot.alarm = None;
                slot.partition.wake();
            }
        }
        if now >= self.next_try {
            self.next_try = now + SOON;
            self.woken.extend(std::mem::take(&mut self.waiting));
        }
    }

    /// Carries out the woken partitions' orders, and lets their messages flow while there is room.
    fn attend(&mut self, now: Instant) {
        let mut ids = std::mem::take(&mut self.woken);
        ids.sort_unstable();
        ids.dedup();
        let (mut to_pause, mut to_start, mut questions) = (Vec::new(), Vec::new(), Vec::new());
        let mut commit_questions = Vec::new();
        for id in ids {
            let Some(slot) = self.slots.get_mut(&id) else {
                continue;
            };
            let orders = slot.partition.take_orders();
            if let Some(at) = orders.alarm {
                slot.alarm.replace(at).map(|earlier| self.alarms.remove(&(earlier, id)));
                self.alarms.insert((at, id));
            }
            if !orders.commit_waiters.is_empty() {
                slot.commit_waiters.extend(orders.commit_waiters);
                self.commits.hasten(id);
            }
            if !orders.metadata_waiters.is_empty() {
                commit_questions.push(Question::about(slot, orders.metadata_waiters));
            }
            for (target, asker) in orders.seeks {
                questions.push(Question::about(slot, (Asker::Transaction(Some(asker)), target)));
            }
            match orders.movement {
                Some(Move::Fetch(fetch)) => {
                    slot.feed.begin(fetch, now);
                    // A new position is worth storing at once.
                    self.commits.hasten(id);
                }
                Some(Move::Locate(ticket, target)) => {
                    slot.feed.flow = Flow::Off;
                    questions.push(Question::about(slot, (Asker::Coordinator(ticket), target)));
                }
                None => {}
            }
            if slot.partition.stop_signal().is_raised() {
                slot.feed.flow = Flow::Off;
            }
            if !slot.drain_queue(&self.client) {
                self.listener.inbox.wake_for(id);
            }
            slot.refill_if_room(now);
            match slot.feed.flow {
                Flow::On => {}
                Flow::Due(at) if at <= now => to_start.push(id),
                flow => {
                    if std::mem::take(&mut slot.feed.is_fetching) {
                        to_pause.push(slot.entry(0));
                    }
                    if matches!(flow, Flow::Due(_)) || slot.is_starved() {
                        self.waiting.insert(id);
                    }
                }
            }
        }
        self.client.pause(&to_pause);
        self.start_feeds(&to_start, now);
        self.lookups.locate(questions);
        self.lookups.load(commit_questions);
    }

    fn start_feeds(&mut self, ids: &[SlotId], now: Instant) {
        let entry = |id| self.slots[id].entry(self.slots[id].feed.next);
        let failed = self.client.fetch_from(&ids.iter().map(entry).collect::<Vec<_>>());
        let failed: BTreeSet<_> = failed.iter().map(Entry::key).collect();
        for id in ids {
            let Some(slot) = self.slots.get_mut(id) else {
                continue;
            };
            (slot.feed.flow, slot.feed.is_fetching) = (Flow::On, true);
            if failed.contains(&slot.entry(0).key()) {
                slot.feed.flow = Flow::Due(now);
                self.waiting.insert(*id);
            }
        }
    }

    /// The chores that concern every partition, and need no haste.
    fn make_round(&mut self, now: Instant) {
        self.next_round = now + ROUND;
        self.check_admission();
        let pool_is_short = self.listener.services.budget.pool_is_short();
        let stall_after = self.listener.control.limits.stall_after;
        let idle_writer = idle_after(&self.listener.producer);
        for (&id, slot) in &mut self.slots {
            // A scheduler's schedules are good only for as long as its writer has the store.
            if slot.partition.is_transactional() && !slot.partition.policy().options.is_scheduler {
                slot.partition.close_writer_if_unused(idle_writer);
            }
            slot.feed.log_end =
                self.client.watermarks(&slot.topic, slot.partition.id().partition()).end;
            let problem = slot.fetch_problem();
            let reservation = slot.partition.reservation();
            slot.feed.is_stuck = slot.partition.update(|coordinator, now| {
                let is_stuck = coordinator.check_progress(problem, stall_after, now) >= STUCK_AFTER;
                if is_stuck && pool_is_short && reservation.held() > reservation.share() {
                    coordinator.shed();
                }
                // One that only waits for its fetch needs all the room it can get.
                is_stuck && reservation.held() > 0
            });
            if slot.feed.flow == Flow::Full {
                self.woken.push(id);
            }
        }
        self.pass_markers();
        self.publish_vitals(now);
    }

    /// Lets commits pass transaction markers where the partition's end keeps moving away.
    fn pass_markers(&mut self) {
        let is_behind = |feed: &Feed| feed.flow == Flow::On && feed.next < feed.log_end;
        let mut flowing = Vec::from_iter(self.slots.values_mut().filter(|it| is_behind(&it.feed)));
        let entries: Vec<_> = flowing.iter().map(|slot| slot.entry(0)).collect();
        for (slot, position) in flowing.iter_mut().zip(self.client.positions(&entries)) {
            slot.pass_to(position.offset, &self.client);
        }
    }
}
