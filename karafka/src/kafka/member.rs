//! A librdkafka client as a member of its group. What would block runs on other threads.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::commits::Commits;
use super::lookups::Lookups;
use super::responder::{Responder, spawn};
use super::setup::MemberSetup;
use super::subscription::SubscriptionRefresh;
use super::topic_ids::TopicIds;
use super::transactions::KafkaTransactions;
use super::unassigned::ensure_assigned;
use super::watch::Watch;
use crate::client::{ClientError, Code, ConsumerClient, Entry, Notice, is_classic};
use crate::cluster::{Transactions, Wake};
use crate::event::PartitionId;
use crate::fetch;
use crate::machine::listener::protocol::{GroupRequest, GroupResponse};
use crate::sync::lock;

const LOGIN_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Member {
    setup: Arc<MemberSetup>,
    topic_ids: Arc<Mutex<TopicIds>>,
    transactions: Arc<KafkaTransactions>,
    lookups: Lookups,
    watch: Watch,
    refresh: SubscriptionRefresh,
    commits: Commits,
    /// The responses that do not come from the client's own queue.
    responses: (Responder, Receiver<GroupResponse>),
    /// Once set, only the `karafka-leave` thread may poll the client.
    is_leaving: bool,
    has_joined: bool,
    /// How many partitions the group has assigned and not revoked.
    assigned: usize,
    /// The pending revocation covers only a deleted or unauthorized topic, although librdkafka
    /// reports the whole assignment as lost.
    is_partial_loss: bool,
    next_login_check: Instant,
    client: Arc<ConsumerClient>,
}

impl Member {
    pub fn new(
        setup: &Arc<MemberSetup>,
        client: &Arc<ConsumerClient>,
        topic_ids: &Arc<Mutex<TopicIds>>,
        fetcher: &Arc<fetch::Shared>,
        wake: Wake,
    ) -> Result<Self, ClientError> {
        let ((sender, receiver), now) = (mpsc::channel(), Instant::now());
        let responder = Responder { sender, wake };
        Ok(Self {
            lookups: Lookups::start(setup, client, topic_ids, fetcher, responder.clone())?,
            watch: Watch::start(setup, client, fetcher, responder.clone())?,
            refresh: SubscriptionRefresh::start(setup, client, fetcher)?,
            transactions: Arc::new(KafkaTransactions::new(setup.clone(), client, fetcher)),
            commits: Commits::new(setup, fetcher, now),
            responses: (responder, receiver),
            is_leaving: false,
            has_joined: false,
            assigned: 0,
            is_partial_loss: false,
            next_login_check: now,
            setup: setup.clone(),
            topic_ids: topic_ids.clone(),
            client: client.clone(),
        })
    }

    pub fn transactions(&self) -> Arc<dyn Transactions> {
        self.transactions.clone()
    }

    pub fn break_down(&self, error: ClientError) {
        self.responses.0.send(GroupResponse::Broken(self.setup.connection_error(error)));
    }

    pub fn send(&mut self, request: GroupRequest, now: Instant) {
        // A concrete offset keeps librdkafka from asking a broker for one.
        let entries = |all: &[PartitionId]| Vec::from_iter(all.iter().map(|it| Entry::at(it, 0)));
        match request {
            GroupRequest::Assign(partitions) => {
                lock(&self.topic_ids).watch(&partitions, &self.setup);
                self.client.assign(&entries(&partitions)).unwrap_or_else(|it| self.break_down(it));
            }
            GroupRequest::Unassign(partitions) => {
                self.is_partial_loss = false;
                // Sent later, it could undo a commit of the partition's next owner.
                if self.commits.withdraw(&partitions) {
                    self.responses.0.send(self.commits.ended(
                        Code::REBALANCE_IN_PROGRESS,
                        &[],
                        now,
                    ));
                }
                self.client
                    .unassign(&entries(&partitions))
                    .unwrap_or_else(|it| self.break_down(it));
            }
            GroupRequest::Commit(commits) => {
                self.commits.begin(commits, now);
                self.send_commit(now);
            }
            GroupRequest::FetchCommitted(queries) => self.lookups.fetch_committed(queries),
            GroupRequest::ListOffsets(queries) => self.lookups.list_offsets(queries),
            GroupRequest::CheckTopics => self.lookups.check_topic_ids(),
            GroupRequest::Leave => self.leave(),
        }
    }

    pub fn poll(&mut self, now: Instant) -> Option<GroupResponse> {
        if self.is_leaving {
            return self.responses.1.try_iter().find(|it| matches!(it, GroupResponse::Left(_)));
        }
        if now >= self.next_login_check {
            self.next_login_check = now + LOGIN_CHECK_INTERVAL;
            self.check_login();
        }
        while let Some(notice) = self.client.poll() {
            self.watch.observe(&notice);
            self.refresh.observe(&notice);
            if let Some(response) = self.translate(notice, now) {
                return Some(response);
            }
        }
        self.send_commit(now);
        self.responses.1.try_recv().ok()
    }

    /// When to poll again at the latest, if a commit waits.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.commits.next_deadline().filter(|_| !self.is_leaving)
    }

    fn send_commit(&mut self, now: Instant) {
        let Some(entries) = self.commits.take_checked(now) else { return };
        // After a loss, librdkafka would still send it, and an empty group would accept it.
        let code = match self.client.assignment_lost() && !self.is_partial_loss {
            true => Code::UNKNOWN_MEMBER_ID,
            false if entries.is_empty() => Code::OK,
            false => match self.client.commit(&entries) {
                Ok(()) => return,
                Err(error) => error.code,
            },
        };
        self.responses.0.send(self.commits.ended(code, &[], now));
    }

    fn translate(&mut self, notice: Notice, now: Instant) -> Option<GroupResponse> {
        let setup = &*self.setup;
        let ids = |all: Vec<Entry>| {
            all.iter().map(|it| setup.partition(&it.topic, it.partition)).collect()
        };
        match notice {
            Notice::Assign(partitions) => {
                self.commits.reset_backoff();
                self.transactions.confirm(now);
                self.assigned += partitions.len();
                let is_first = !std::mem::replace(&mut self.has_joined, true);
                let is_static = setup.consumer.contains_key("group.instance.id");
                if self.client.take_topic_growth() || is_first && is_static {
                    self.look_for_unassigned_partitions();
                }
                return Some(GroupResponse::Assigned(ids(partitions)));
            }
            Notice::Revoke { partitions, lost } => {
                self.commits.reset_backoff();
                self.assigned = self.assigned.saturating_sub(partitions.len());
                self.is_partial_loss = lost && self.assigned > 0;
                let partitions = ids(partitions);
                return Some(GroupResponse::Revoked { partitions, are_lost: lost });
            }
            Notice::Committed(code, results) => {
                return Some(self.commits.ended(code, &results, now));
            }
            Notice::Fatal(error) => {
                return Some(GroupResponse::Broken(setup.connection_error(error)));
            }
            Notice::Error(error) if error.code.is_unknown_topic() => self.lookups.check_topics(),
            Notice::Error(error) if error.code == Code::GROUP_AUTHORIZATION_FAILED => {
                setup.report_problem(
                    &format!("cannot use the group `{}`", setup.id.group()),
                    &error,
                );
            }
            Notice::Error(error) => setup.report_problem("", &error),
            Notice::Steady(time) => setup.change_health(|health| health.steady = Some((now, time))),
        }
        None
    }

    fn look_for_unassigned_partitions(&self) {
        let (setup, client) = (self.setup.clone(), Arc::downgrade(&self.client));
        // The embedded broker cannot describe a group.
        if is_classic(&setup.consumer) && !setup.is_embedded {
            let is_wanted = move || client.upgrade().is_some_and(|client| !client.is_leaving());
            let spawned = spawn("karafka-unassigned", move || ensure_assigned(&setup, is_wanted));
            spawned.unwrap_or_else(|error| self.setup.report_problem("", &error));
        }
    }

    /// Credentials that have never worked are a configuration error, which stops the app. Those
    /// that once worked may work again, so their refusal is only reported.
    fn check_login(&self) {
        let MemberSetup { id, addresses, .. } = &*self.setup;
        if let Some(rejection) = self.client.rejection() {
            let (group, cause) = (id.group(), rejection.with_fix());
            let cause = format!("the group `{group}` cannot connect to `{addresses}`: {cause}");
            self.responses.0.send(GroupResponse::Rejected(cause));
        } else if let Some(refusal) = self.client.refusal() {
            self.setup.report_problem("", &refusal);
        }
    }

    fn leave(&mut self) {
        self.is_leaving = true;
        let (client, setup, responder) =
            (self.client.clone(), self.setup.clone(), self.responses.0.clone());
        let spawned = spawn("karafka-leave", move || {
            let result = client.leave().map_err(|error| setup.connection_error(error));
            drop(client);
            responder.send(GroupResponse::Left(result));
        });
        if let Err(error) = spawned {
            self.responses.0.send(GroupResponse::Left(Err(self.setup.connection_error(error))));
        }
    }
}
