//! A transactional route that copies the scene's topic, and counts in its checkpoint.

use karafka::Record;
use karafka::routing::RouteOptions;
use karafka_tests::app_script::{copy_of, copy_topic};
use karafka_tests::{Broker, Commit, Topic, eventually_eq};

use super::{Call, Gate, Number, Numbers, Scene, TestApp};

/// A scene, and the topic for its copies.
pub struct Copying {
    pub scene: Scene,
    pub copies: Topic,
}

impl Copying {
    pub fn new(partitions: i32) -> Self {
        let scene = Scene::new(partitions);
        let copies = Broker::shared().named_topic(&copy_topic(scene.topic.name()), partitions);
        Self { scene, copies }
    }

    /// Like the behaviour `Copy` of a process, without the wait.
    pub fn app(&self) -> TestApp {
        let app = self.scene.app().route(RouteOptions::transactional).initialized(|call| {
            Box::pin(async move {
                *call.count = call.ctx.offset_metadata().await?.map_or(Ok(0), |it| it.parse())?;
                Ok(())
            })
        });
        app.consume(|mut call, batch| Box::pin(async move { call.copy_all(batch).await }))
    }

    /// Takes batches of 5. Each of the first calls waits at its gate, with its records sent.
    pub fn app_held_at<const N: usize>(&self, gates: [Gate; N]) -> TestApp {
        let journal = self.scene.journal;
        self.app().batches_of(5).consume(move |mut call, batch| {
            Box::pin(async move {
                call.copy_all(batch).await?;
                if let Some(gate) = gates.get(journal.batches().len() - 1) {
                    gate.pass().await;
                }
                Ok(())
            })
        })
    }

    /// What a `read_committed` reader gets.
    pub fn visible(&self, partition: i32) -> Vec<String> {
        let records = self.copies.read_committed(partition).into_iter();
        records.map(|record| String::from_utf8(record.payload.unwrap()).unwrap()).collect()
    }

    /// Waits until the visible copies are those of these offsets, counted from 1.
    #[track_caller]
    pub fn wait_for_copies(&self, partition: i32, offsets: impl IntoIterator<Item = i64>) {
        let expected = offsets.into_iter().zip(1..).map(|(offset, count)| copy_of(offset, count));
        eventually_eq("the copies", Vec::from_iter(expected), || self.visible(partition));
    }

    /// Waits until all is committed. Each message must be copied and counted once, and in order.
    #[track_caller]
    pub fn assert_exactly_once(&self) {
        let Scene { group, topic, .. } = &self.scene;
        let whole = |offset: i64| Some(Commit { offset, metadata: offset.to_string() });
        let ends = topic.end_offsets();
        group.wait_for_offsets(topic, &ends);
        assert_eq!(group.commits(topic), Vec::from_iter(ends.iter().copied().map(whole)));
        (0..).zip(ends).for_each(|(partition, end)| self.wait_for_copies(partition, 0..end));
    }
}

impl Call<'_> {
    /// Sends a message's copy, and marks it with the count.
    pub async fn copy(&mut self, message: Number<'_>) -> karafka::Result {
        let record = self.count_and_mark(message)?;
        self.ctx.producer().send(record).await?;
        Ok(())
    }

    pub async fn copy_all(&mut self, batch: &Numbers) -> karafka::Result {
        let records = batch.iter().map(|message| self.count_and_mark(message));
        let records = records.collect::<karafka::Result<Vec<_>>>()?;
        self.ctx.producer().send_all(records).await?;
        Ok(())
    }

    fn count_and_mark(&mut self, message: Number<'_>) -> karafka::Result<Record> {
        *self.count += 1;
        self.ctx.checkpoint(message, &self.count.to_string())?;
        let record = Record::new(copy_topic(self.ctx.topic())).partition(message.partition());
        Ok(record.payload(copy_of(message.payload()?, *self.count)))
    }
}
