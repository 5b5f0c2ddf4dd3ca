//! Topics outside any group, on a cluster in memory.

use std::future::ready;
use std::sync::Arc;

use tokio::sync::Notify;

use super::broker::MemoryCluster;
use crate::chunk::{Chunk, Parts, Source};
use crate::client::{ClientError, Reply, TopicSettings, TopicShape};
use crate::cluster::{Followed, Follower, Reader, Storage};
use crate::event::PartitionId;
use crate::machine::listener::protocol::Fetched;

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

    fn grow<'a>(&'a self, topic: &'a str, partitions: i32) -> Reply<'a, ()> {
        self.0.write(|broker| broker.topics.provide(topic, partitions));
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

    fn follower(&self, topic: &str) -> Result<Box<dyn Follower>, ClientError> {
        let (cluster, written) = (self.0.clone(), Arc::<Notify>::default());
        cluster.lock().followers.push(Arc::downgrade(&written));
        Ok(Box::new(MemoryFollower {
            cluster,
            topic: topic.into(),
            positions: Vec::new(),
            written,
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

    fn read_towards<'a>(
        &'a mut self,
        end: i64,
        visit: &'a mut (dyn FnMut(Parts<'_>) + Send),
    ) -> Reply<'a, bool> {
        Box::pin(async move { self.read_to(end, visit).await.map(|()| self.position >= end) })
    }

    fn position(&self) -> i64 {
        self.position
    }

    fn seek(&mut self, offset: i64) {
        self.position = offset;
    }
}

struct MemoryFollower {
    cluster: MemoryCluster,
    topic: Arc<str>,
    positions: Vec<i64>,
    written: Arc<Notify>,
}

impl MemoryFollower {
    fn read_now(&mut self) -> Option<Followed> {
        let topics = &self.cluster.lock().topics;
        let (_, count) = topics.sizes().find(|(topic, _)| **topic == *self.topic)?;
        self.positions.resize(count as usize, 0);
        (0..).zip(&mut self.positions).find_map(|(partition, position)| {
            let log = topics.log(&self.topic, partition);
            let new = log.from(std::mem::replace(position, log.end));
            let new = Vec::from_iter(new.iter().map(|record| record.parts()));
            (!new.is_empty()).then(|| {
                let id = PartitionId::new("".into(), self.topic.clone(), partition);
                let run =
                    Chunk::copy(&new, crate::time::now(), &Source::new(id, 0, Arc::default()));
                let items = vec![Fetched::Messages(run), Fetched::End(log.end)];
                Followed { partition, high_watermark: Some(log.end), items }
            })
        })
    }
}

impl Follower for MemoryFollower {
    fn read(&mut self, _: i32) -> Reply<'_, Followed> {
        Box::pin(async {
            loop {
                match self.read_now() {
                    Some(read) => return Ok(read),
                    None => self.written.notified().await,
                }
            }
        })
    }
}
