//! Creates the topics that a scheduler keeps, and refuses ones that would lose schedules.

use super::store::same_topic;
use super::{HEARTBEAT, SchedulerContext};
use crate::client::{TopicId, TopicShape};
use crate::cluster::own_topics::{STORE, check_store, describe, find, provide};
use crate::error::{Error, Result};
use crate::event::SchedulerProblemKind;

/// Identifies the topics that a scheduler loaded from. Any change voids its memory and position.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub inbox: TopicId,
    store: TopicId,
    partitions: i32,
}

impl SchedulerContext {
    /// Fills in topic ids that were unknown. `None` if a topic was deleted, recreated or resized.
    pub(super) async fn refresh(&self, layout: Layout) -> Result<Option<Layout>> {
        let id_of = async |topic, known| -> Result<Option<TopicId>> {
            let shape = find(self.storage(), topic).await?;
            let shape = shape.filter(|shape| shape.partitions == layout.partitions);
            Ok(shape.and_then(|shape| same_topic(known, shape.id)))
        };
        let inbox = id_of(self.id().topic(), layout.inbox);
        let (inbox, store) = tokio::try_join!(inbox, id_of(&self.topics.store, layout.store))?;
        Ok(inbox.zip(store).map(|(inbox, store)| Layout { inbox, store, ..layout }))
    }

    /// Abandons `write` if the layout changes, since a write to a deleted store would hang.
    pub(super) async fn unless_changed<T, E: Into<Error>>(
        &self,
        layout: Layout,
        write: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let change = async {
            tokio::time::sleep(HEARTBEAT).await;
            while !matches!(self.refresh(layout).await, Ok(None)) {
                tokio::time::sleep(HEARTBEAT).await;
            }
        };
        tokio::select! {
            written = write => written.map_err(Into::into),
            () = change => Err(self.changed()),
        }
    }

    pub(super) async fn check_layout(&self, layout: Layout) -> Result<Layout> {
        self.refresh(layout).await?.ok_or_else(|| self.changed())
    }

    fn changed(&self) -> Error {
        let (inbox, store) = (self.id().topic(), &self.topics.store);
        format!("`{inbox}` or `{store}` was deleted or got more partitions, so it loads again")
            .into()
    }
}

pub(super) async fn prepare(context: &SchedulerContext) -> Result<Layout> {
    let (storage, topics) = (context.storage(), &context.topics);
    let source = context.id().topic();
    let inbox = describe(storage, source).await?;
    let kept = [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
    let single = TopicShape { partitions: 1, ..inbox };
    provide(storage, Some(source), &topics.store, inbox, &STORE).await?;
    provide(storage, Some(source), &topics.states, single, &STORE[..2]).await?;
    provide(storage, Some(source), &topics.invalid, single, &kept).await?;
    check_store(storage, &topics.store, "schedules").await?;
    let store = describe(storage, &topics.store).await?;
    check_partitions(context, store.partitions, inbox.partitions)?;
    Ok(Layout { inbox: inbox.id, store: store.id, partitions: inbox.partitions })
}

/// If the partition counts differ, a cancellation can hash to another partition than its schedule.
fn check_partitions(context: &SchedulerContext, ours: i32, theirs: i32) -> Result {
    let (topic, store) = (context.id().topic(), &context.topics.store);
    if ours == theirs {
        return Ok(());
    }
    let fewer = if ours < theirs { store } else { topic };
    let message = format!(
        "`{topic}` has {theirs} partitions and `{store}` has {ours}, so a cancellation can miss its \
         schedule, and nothing is dispatched. To go on all the same, raise the partitions of \
         `{fewer}` to {}",
        ours.max(theirs)
    );
    context.complain(SchedulerProblemKind::PartitionsChanged, message.clone());
    Err(message.into())
}
