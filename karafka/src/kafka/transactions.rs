//! What a connection does for the transactions of its partitions.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use karafka_rules::RouteKind;

use super::setup::MemberSetup;
use crate::client::{self, ClientError, Code, ConsumerClient, Entry, Reply};
use crate::cluster::{ProducerSpec, Transactions};
use crate::event::PartitionId;
use crate::fetch;
use crate::producer::{GroupMetadataSource, KafkaTxnProducer, TxnProducer};
use crate::sync::{lock, unique_name};

pub(super) struct KafkaTransactions {
    setup: Arc<MemberSetup>,
    timeout: Option<Duration>,
    /// Upgraded only on a producer's thread, since the last reference blocks when it is dropped.
    client: Weak<ConsumerClient>,
    fetcher: Weak<fetch::Shared>,
    /// The latest time at which the group is known to have had this member.
    confirmed_at: Mutex<Option<Instant>>,
    /// Serializes probes, so that one can confirm the membership for all partitions.
    probing: tokio::sync::Mutex<()>,
    probe_id: String,
}

impl KafkaTransactions {
    pub fn new(
        setup: Arc<MemberSetup>,
        client: &Arc<ConsumerClient>,
        fetcher: &Arc<fetch::Shared>,
    ) -> Self {
        let probe_id = format!("karafka:{}:probe:{}", setup.id.group(), unique_name());
        let timeout = client::transaction_timeout(&setup.producer);
        let (confirmed_at, probing) = Default::default();
        let (client, fetcher) = (Arc::downgrade(client), Arc::downgrade(fetcher));
        Self { setup, timeout, client, fetcher, confirmed_at, probing, probe_id }
    }

    /// The broker accepts a member's offsets for any partition, so ownership is checked here. The
    /// group metadata is read first: it goes stale before the partition can have another owner.
    fn member(&self, spec: &ProducerSpec) -> GroupMetadataSource {
        let (client, is_owned) = (self.client.clone(), spec.is_owned.clone());
        let (fetcher, partition) = (self.fetcher.clone(), spec.partition.clone());
        let sent = self.setup.sent_commits.clone();
        Box::new(move |offset| {
            super::commits::prepare(
                &*fetcher.upgrade().ok_or(Code::UNKNOWN_MEMBER_ID)?,
                &sent,
                &partition,
                offset,
            )?;
            let group_metadata =
                client.upgrade().ok_or(Code::UNKNOWN_MEMBER_ID)?.group_metadata()?;
            if is_owned() { Ok(group_metadata) } else { Err(Code::UNKNOWN_MEMBER_ID.into()) }
        })
    }

    /// Checks that the group still has this member, which a suspended or disconnected one cannot
    /// know. It sends TxnOffsetCommit in a transaction that it then aborts, because librdkafka's
    /// DescribeConsumerGroups can abort the process while brokers fail.
    async fn probe(&self, spec: &ProducerSpec, since: Instant) -> Result<(), ClientError> {
        let _permit = self.probing.lock().await;
        if *lock(&self.confirmed_at) >= Some(since) {
            return Ok(());
        }
        let mut properties = self.setup.producer.clone();
        // If this process dies now, the partition's next owner waits this long.
        properties.insert("transaction.timeout.ms".into(), "5000".into());
        let txn_producer =
            KafkaTxnProducer::connect(&properties, &self.probe_id, Some(self.member(spec)));
        let (txn_producer, sent_at) = (txn_producer.await?, Instant::now());
        let offered = txn_producer.offer(Entry::at(&spec.partition, 0)).await;
        offered.map_err(|error| error.about("the group does not confirm this member"))?;
        self.confirm(sent_at);
        Ok(())
    }

    /// The group had this member at that time.
    pub fn confirm(&self, at: Instant) {
        let mut confirmed_at = lock(&self.confirmed_at);
        *confirmed_at = (*confirmed_at).max(Some(at));
    }
}

impl Transactions for KafkaTransactions {
    fn producer(
        &self,
        spec: ProducerSpec,
        confirmed_since: Instant,
    ) -> Reply<'_, Arc<dyn TxnProducer>> {
        Box::pin(async move {
            self.probe(&spec, confirmed_since).await?;
            if !(spec.is_owned)() {
                return Err(Code::UNKNOWN_MEMBER_ID.into());
            }
            let mut properties = self.setup.producer.clone();
            if spec.is_for_large_records {
                properties = client::for_large_records(&properties);
            }
            if spec.is_for_store {
                // Any record that the route's topic accepted must fit. Broker limits still apply.
                properties.insert("message.max.bytes".into(), "1000000000".into());
                // A record may have fitted only compressed, and every client can read gzip.
                properties.entry("compression.codec".into()).or_insert_with(|| "gzip".into());
            }
            let id = super::identity::transactional_id(&spec.partition, spec.kind);
            let txn_producer =
                KafkaTxnProducer::connect(&properties, &id, Some(self.member(&spec))).await?;
            // A scheduler would have to load its store again for a new producer.
            let is_scheduler = spec.kind == RouteKind::Scheduler;
            Ok(Arc::new(txn_producer.outlasting_refusals(is_scheduler)) as Arc<dyn TxnProducer>)
        })
    }

    fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    fn idle_limit(&self) -> Option<Duration> {
        Some(client::idle_after(&self.setup.producer))
    }

    fn committed(&self, partition: &PartitionId, offset: i64, sent_at: Instant) {
        self.confirm(sent_at);
        self.setup.sent_commits.stored(partition, offset, Instant::now());
    }
}
