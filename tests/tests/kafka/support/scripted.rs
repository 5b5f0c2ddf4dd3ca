//! Consumers that record each call in the journal, and do what the test's script says.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use karafka::prelude::*;
use karafka::{FromState, Hook, Position};
use karafka_tests::RawRecord;

use super::journal::{CallRecord, Handled, Journal, RunningCall};

/// Numbered records: the payload is the offset.
pub type Numbers = Batch<i64, String>;
pub type Number<'a> = Message<'a, i64, String>;
pub type Step<'a, T = ()> = Pin<Box<dyn Future<Output = karafka::Result<T>> + Send + 'a>>;
type ConsumeScript = dyn for<'a> Fn(Call<'a>, &'a Numbers) -> Step<'a> + Send + Sync;
type HookScript<T = ()> = Option<Arc<dyn for<'a> Fn(Call<'a>) -> Step<'a, T> + Send + Sync>>;

/// All that a consumer can learn of a message, but its offset.
pub fn raw_copy(message: Number<'_>) -> RawRecord {
    let headers = message.headers().map(|it| (it.raw_name().to_vec(), it.value().map(Vec::from)));
    let since_epoch = message.timestamp().map(|time| time.duration_since(UNIX_EPOCH).unwrap());
    RawRecord {
        partition: message.partition(),
        key: message.raw_key().map(Vec::from),
        payload: message.raw_payload().map(Vec::from),
        headers: headers.collect(),
        timestamp: since_epoch.map(|time| time.as_millis() as i64),
    }
}

/// What each hook does. Without a script, `consume` handles its batch and the others do nothing.
#[derive(Clone, Default)]
pub(super) struct Script {
    pub consume: Option<Arc<ConsumeScript>>,
    pub initialized: HookScript,
    pub start_offset: HookScript<Option<i64>>,
    pub tick: HookScript,
    pub eofed: HookScript,
    pub closed: HookScript,
}

/// What a script is given.
pub struct Call<'a> {
    pub ctx: &'a Ctx,
    pub member: usize,
    pub instance: usize,
    /// The instance's own memory, for scripts that mark later.
    pub buffer: &'a mut Vec<Position>,
    /// More of it, for scripts that count.
    pub count: &'a mut u64,
    journal: Journal,
}

impl Call<'_> {
    /// Does a message's work, without marking it.
    pub fn handle(&self, message: Number<'_>) -> karafka::Result {
        let offset = message.payload()?;
        assert_eq!(offset, message.offset(), "the payload belongs to another offset");
        self.journal.add_handled(Handled {
            member: self.member,
            partition: message.partition(),
            offset,
            key: message.raw_key().map(Vec::from),
        });
        Ok(())
    }

    /// Does a message's work, and marks it.
    pub fn finish(&self, message: Number<'_>) -> karafka::Result {
        self.handle(message)?;
        self.ctx.mark(message);
        Ok(())
    }

    pub fn handle_all(&self, batch: &Numbers) -> karafka::Result {
        batch.iter().try_for_each(|message| self.handle(message))
    }

    /// Works as a well-behaved slow consumer does: it looks for the stop signal, and marks.
    pub async fn finish_slowly(&self, batch: &Numbers, each: Duration) -> karafka::Result {
        for message in batch {
            self.ctx.check_stop()?;
            tokio::time::sleep(each).await;
            self.finish(message)?;
        }
        Ok(())
    }
}

/// The app's state.
#[derive(Clone)]
pub struct Cast {
    pub(super) script: Script,
    pub(super) journal: Journal,
    pub(super) member: usize,
}

/// The part that all scripted consumers have in common.
pub struct Actor {
    cast: Cast,
    instance: usize,
    buffer: Vec<Position>,
    count: u64,
}

impl FromState<Cast> for Actor {
    fn from_state(cast: &Cast) -> Self {
        Self {
            cast: cast.clone(),
            instance: cast.journal.next_instance(),
            buffer: Vec::new(),
            count: 0,
        }
    }
}

impl Actor {
    fn record(&self, hook: Hook, ctx: &Ctx, details: impl FnOnce(&mut CallRecord)) -> RunningCall {
        let mut call = CallRecord {
            member: self.cast.member,
            instance: self.instance,
            partition: ctx.partition(),
            hook,
            attempt: ctx.attempt(),
            collapsed: ctx.collapsed(),
            errors: ctx.errors().iter().map(ToString::to_string).collect(),
            offsets: Vec::new(),
            keys: Vec::new(),
            reason: None,
            started: Instant::now(),
            ended: None,
        };
        details(&mut call);
        self.cast.journal.begin(call)
    }

    fn call<'a>(&'a mut self, ctx: &'a Ctx) -> (&'a Script, Call<'a>) {
        let Cast { script, journal, member } = &self.cast;
        let (member, journal, instance) = (*member, *journal, self.instance);
        (
            script,
            Call {
                ctx,
                member,
                instance,
                buffer: &mut self.buffer,
                count: &mut self.count,
                journal,
            },
        )
    }

    async fn consume(&mut self, batch: &Numbers, ctx: &Ctx) -> karafka::Result {
        let _running = self.record(Hook::Consume, ctx, |call| {
            call.offsets = batch.iter().map(|message| message.offset()).collect();
            call.keys = batch.iter().filter_map(|m| m.raw_key().map(Vec::from)).collect();
            call.keys.sort();
            call.keys.dedup();
        });
        let (script, call) = self.call(ctx);
        match &script.consume {
            Some(consume) => consume(call, batch).await,
            None => call.handle_all(batch),
        }
    }

    async fn play<T: Default>(
        &mut self,
        hook: Hook,
        ctx: &Ctx,
        reason: Option<Closed>,
        part: fn(&Script) -> &HookScript<T>,
    ) -> karafka::Result<T> {
        let _running = self.record(hook, ctx, |call| call.reason = reason);
        let (script, call) = self.call(ctx);
        match part(script) {
            Some(part) => part(call).await,
            None => Ok(T::default()),
        }
    }
}

/// Marking and ticking are part of a consumer's type, so each combination needs one.
macro_rules! scripted_consumer {
    ($name:ident $($arguments:tt)*) => {
        #[karafka::consumer(payload = i64, key = String $($arguments)*)]
        pub struct $name {
            #[state]
            actor: Actor,
        }

        impl Consumer for $name {
            async fn consume(&mut self, batch: &Numbers, ctx: &Ctx) -> karafka::Result {
                self.actor.consume(batch, ctx).await
            }

            async fn initialized(&mut self, ctx: &Ctx) -> karafka::Result {
                self.actor.play(Hook::Initialized, ctx, None, |script| &script.initialized).await
            }

            async fn start_offset(&mut self, ctx: &Ctx) -> karafka::Result<Option<i64>> {
                self.actor.play(Hook::StartOffset, ctx, None, |script| &script.start_offset).await
            }

            async fn tick(&mut self, ctx: &Ctx) -> karafka::Result {
                self.actor.play(Hook::Tick, ctx, None, |script| &script.tick).await
            }

            async fn eofed(&mut self, ctx: &Ctx) -> karafka::Result {
                self.actor.play(Hook::Eofed, ctx, None, |script| &script.eofed).await
            }

            async fn closed(&mut self, ctx: &Ctx, reason: Closed) -> karafka::Result {
                self.actor.play(Hook::Closed, ctx, Some(reason), |script| &script.closed).await
            }
        }
    };
}

scripted_consumer!(Automatic);
scripted_consumer!(AutomaticTicking, tick = "50ms");
scripted_consumer!(Manual, marking = manual);
scripted_consumer!(ManualTicking, marking = manual, tick = "50ms");
