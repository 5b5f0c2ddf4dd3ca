//! The scheduler's topics, on a cluster in memory.

use std::future::ready;

use super::broker::MemoryCluster;
use crate::chunk::Parts;
use crate::client::{ClientError, Reply, TopicSettings, TopicShape};
use crate::cluster::{Reader, Storage};

pub(crate) struct MemoryStorage(pub MemoryCluster);

impl Storage for MemoryStorage {
    fn describe<'a>(&'a self, topic: &'a str) -> Reply<'a, Option<TopicShape>> {
        let partitions = self.0.write(|broker| broker.topics.provide(topic, 1));
        let shape = TopicShape { id: [0, 0], partitions, replication: 1, is_online: true };
        Box::pin(ready(Ok(Some(shape))))
    }

    fn settings<'a>(&'a self, _: &'a str) -> Reply<'a, TopicSettings> {
        Box::pin(ready(Ok(TopicSettings::new())))
    }

    fn create<'a>(
        &'a self,
        topic: &'a str,
        shape: TopicShape,
        _: &'a TopicSettings,
    ) -> Reply<'a, ()> {
        self.0.write(|broker| broker.topics.provide(topic, shape.partitions));
        Box::pin(ready(Ok(())))
    }

    fn end_offset<'a>(&'a self, topic: &'a str, partition: i32) -> Reply<'a, i64> {
        Box::pin(ready(Ok(self.0.lock().topics.log(topic, partition).end)))
    }

    fn reader_at(
        &self,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<Box<dyn Reader>, ClientError> {
        Ok(Box::new(MemoryReader {
            cluster: self.0.clone(),
            topic: topic.into(),
            partition,
            position: offset,
        }))
    }
}

struct MemoryReader {
    cluster: MemoryCluster,
    topic: String,
    partition: i32,
    position: i64,
}

impl Reader for MemoryReader {
    fn follow<'a>(&'a mut self, visit: &'a mut (dyn FnMut(Parts<'_>) + Send)) -> Reply<'a, ()> {
        Box::pin(async {
            let end = self.cluster.lock().topics.log(&self.topic, self.partition).end;
            if end <= self.position {
                std::future::pending::<()>().await;
            }
            self.read_to(end, visit).await
        })
    }

    fn read_to<'a>(
        &'a mut self,
        _: i64,
        visit: &'a mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Reply<'a, ()> {
        let broker = self.cluster.lock();
        let log = broker.topics.log(&self.topic, self.partition);
        let new = log.from(std::mem::replace(&mut self.position, log.end));
        new.iter().for_each(|record| visit(record.parts()));
        Box::pin(ready(Ok(())))
    }
}
