//! What a connection does for the transactions of its partitions.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::Listener;
use crate::client::{ClientError, Code, ConsumerClient, Entry, Reply};
use crate::consumer::Host;
use crate::event::PartitionId;
use crate::producer::{KafkaWriter, Member, Writer};
use crate::properties::Properties;
use crate::sync::{lock, unique_name};
use crate::worker::{Group, Partition};

pub(super) struct Membership {
    listener: Arc<Listener>,
    /// Upgraded only on a writer's thread, since the last reference blocks when it is dropped.
    client: Weak<ConsumerClient>,
    /// The latest time at which the group is known to have had this member.
    confirmed_at: Mutex<Option<Instant>>,
    /// One probe answers for all partitions.
    probing: tokio::sync::Mutex<()>,
    probe_id: String,
}

impl Membership {
    pub fn new(listener: Arc<Listener>, client: &Arc<ConsumerClient>) -> Arc<Self> {
        let probe_id = format!("karafka:{}:probe:{}", listener.id.group(), unique_name());
        let (confirmed_at, probing) = Default::default();
        Arc::new(Self { listener, client: Arc::downgrade(client), confirmed_at, probing, probe_id })
    }

    pub fn confirm(&self, time: Instant) {
        let mut confirmed_at = lock(&self.confirmed_at);
        *confirmed_at = (*confirmed_at).max(Some(time));
    }

    /// The broker takes a member's offsets for any partition, so ownership is checked here. The
    /// credentials come first: they go stale before the partition can have another owner.
    fn member(&self, partition: &Arc<Partition>) -> Member {
        let (client, partition) = (self.client.clone(), Arc::downgrade(partition));
        Box::new(move || {
            let credentials = client.upgrade().ok_or(Code::UNKNOWN_MEMBER_ID)?.credentials()?;
            let is_owned = partition.upgrade().is_some_and(|partition| partition.is_owned());
            if is_owned { Ok(credentials) } else { Err(Code::UNKNOWN_MEMBER_ID.into()) }
        })
    }

    /// Asks the group whether it still has this member, which one that was suspended or cut off
    /// cannot know. It offers an offset in a transaction that it then aborts: librdkafka's call to
    /// describe a group can abort the process while brokers fail.
    async fn probe(&self, partition: &Arc<Partition>, since: Instant) -> Result<(), ClientError> {
        let _turn = self.probing.lock().await;
        if *lock(&self.confirmed_at) >= Some(since) {
            return Ok(());
        }
        let mut properties = self.listener.producer.clone();
        // If this process dies now, the partition's next owner waits this long.
        properties.insert("transaction.timeout.ms".into(), "5000".into());
        let writer =
            KafkaWriter::connect(&properties, &self.probe_id, Some(self.member(partition)));
        let (writer, id, sent_at) = (writer.await?, partition.id(), Instant::now());
        let offered = writer.offer(Entry::new(id.topic().into(), id.partition(), 0)).await;
        offered.map_err(|error| error.about("the group does not confirm this member"))?;
        self.confirm(sent_at);
        Ok(())
    }

    fn identity(&self, partition: &Partition) -> (String, Properties) {
        let is_scheduler = partition.policy().options.is_scheduler;
        let mut properties = self.listener.producer.clone();
        if is_scheduler {
            // Whatever the schedules topic has taken must get through. Brokers keep their own limits.
            properties.insert("message.max.bytes".into(), "1000000000".into());
        }
        (super::identity::of_writer(partition.id(), is_scheduler), properties)
    }
}

impl Group for Membership {
    fn writer(
        &self,
        partition: Arc<Partition>,
        confirmed_since: Instant,
    ) -> Reply<'_, Arc<dyn Writer>> {
        Box::pin(async move {
            self.probe(&partition, confirmed_since).await?;
            if !partition.is_owned() {
                return Err(Code::UNKNOWN_MEMBER_ID.into());
            }
            let (id, properties) = self.identity(&partition);
            let writer =
                KafkaWriter::connect(&properties, &id, Some(self.member(&partition))).await?;
            // A scheduler would have to load its store again for a new writer.
            let writer = writer.outlasting_refusals(partition.policy().options.is_scheduler);
            Ok(Arc::new(writer) as Arc<dyn Writer>)
        })
    }

    fn transaction_timeout(&self) -> Option<Duration> {
        let properties = crate::client::transactional(&self.listener.producer, "");
        properties.get("transaction.timeout.ms")?.parse().ok().map(Duration::from_millis)
    }

    fn committed(&self, partition: &PartitionId, sent_at: Instant) {
        self.confirm(sent_at);
        lock(&self.listener.recreated).committed(partition, sent_at);
    }
}
