//! An app with one scripted route, as a template for members.

use std::fmt::Display;
use std::sync::Arc;

use karafka::routing::{ConsumerGroup, Multiplexing, Route, RouteOptions};
use karafka::{App, Config, Routes};

use super::journal::Journal;
use super::scripted::{
    Automatic, AutomaticTicking, Call, Cast, Manual, ManualTicking, Number, Numbers, Script, Step,
};
use super::{Gate, Member, Setup, millis, quick_config};

#[derive(Clone)]
pub struct TestApp {
    group: String,
    topic: String,
    journal: Journal,
    config: Config,
    setup: Setup,
    options: RouteOptions,
    multiplexing: Option<Multiplexing>,
    table: Option<fn() -> Routes<Cast>>,
    script: Script,
    manual_marking: bool,
    single_threaded: bool,
}

/// Defines the methods that give a hook its script.
macro_rules! hook_scripts {
    ($($hook:ident -> $output:ty),*) => {$(
        pub fn $hook(
            mut self,
            script: impl for<'a> Fn(Call<'a>) -> Step<'a, $output> + Send + Sync + 'static,
        ) -> Self {
            self.script.$hook = Some(Arc::new(script));
            self
        }
    )*};
}

impl TestApp {
    pub fn new(address: &str, group: &str, topic: &str, journal: Journal) -> Self {
        Self {
            group: group.to_owned(),
            topic: topic.to_owned(),
            journal,
            config: quick_config(address),
            setup: Setup::COOPERATIVE,
            options: RouteOptions::new().retry_backoff(millis(20)).retry_max_backoff(millis(200)),
            multiplexing: None,
            table: None,
            script: Script::default(),
            manual_marking: false,
            single_threaded: false,
        }
    }

    pub fn group(self, id: &str) -> Self {
        Self { group: id.to_owned(), ..self }
    }

    pub fn group_id(&self) -> &str {
        &self.group
    }

    pub fn topic(self, name: &str) -> Self {
        Self { topic: name.to_owned(), ..self }
    }

    pub fn setup(self, setup: Setup) -> Self {
        Self { setup, ..self }
    }

    pub fn config(self, change: impl FnOnce(Config) -> Config) -> Self {
        Self { config: change(self.config), ..self }
    }

    pub fn kafka(self, name: &str, value: impl Display) -> Self {
        self.config(|config| config.kafka(name, value))
    }

    pub fn route(self, change: impl FnOnce(RouteOptions) -> RouteOptions) -> Self {
        Self { options: change(self.options), ..self }
    }

    pub fn lanes(self, lanes: usize) -> Self {
        Self { setup: self.setup.with_lanes(lanes), ..self }
    }

    pub fn multiplexing(self, multiplexing: Multiplexing) -> Self {
        Self { multiplexing: Some(multiplexing), ..self }
    }

    /// A fixed number of connections.
    pub fn connections(self, count: usize) -> Self {
        self.multiplexing(Multiplexing::new(count).min(count))
    }

    /// Runs these routes, in place of one with the options given here.
    pub fn table(self, table: fn() -> Routes<Cast>) -> Self {
        Self { table: Some(table), ..self }
    }

    /// Makes the batches of a backlog this large, however it was fetched.
    pub fn batches_of(self, size: usize) -> Self {
        self.route(|route| route.batch_max(size).batch_min(size).batch_wait(millis(3000)))
    }

    pub fn manual_marking(self) -> Self {
        Self { manual_marking: true, ..self }
    }

    /// Runs the members on tokio's current-thread runtime.
    pub fn single_threaded(self, single_threaded: bool) -> Self {
        Self { single_threaded, ..self }
    }

    pub fn consume(
        mut self,
        script: impl for<'a> Fn(Call<'a>, &'a Numbers) -> Step<'a> + Send + Sync + 'static,
    ) -> Self {
        self.script.consume = Some(Arc::new(script));
        self
    }

    hook_scripts!(initialized -> (), start_offset -> Option<i64>, tick -> (), eofed -> (), closed -> ());

    /// Each call waits at `gate`, deaf to the stop signal, and then handles its batch.
    pub fn held_at(self, gate: Gate) -> Self {
        self.consume(move |call, batch| {
            Box::pin(async move {
                gate.pass().await;
                call.handle_all(batch)
            })
        })
    }

    /// Does `step` for each message, and ends the call at its first error.
    pub fn each(
        self,
        step: impl Fn(&Call<'_>, Number<'_>) -> karafka::Result + Send + Sync + 'static,
    ) -> Self {
        self.consume(move |call, batch| {
            let result = batch.iter().try_for_each(|message| step(&call, message));
            Box::pin(async { result })
        })
    }

    /// Finishes each message, but those that `is_held` wait for `gate`, or for the stop signal.
    pub fn holding(self, gate: Gate, is_held: fn(i64) -> bool) -> Self {
        self.holding_then(gate, is_held, |call, message| call.finish(message))
    }

    /// Like [`holding`](Self::holding), with a `step` of the test's own.
    pub fn holding_then(
        self,
        gate: Gate,
        is_held: fn(i64) -> bool,
        step: impl Fn(&Call<'_>, Number<'_>) -> karafka::Result + Copy + Send + Sync + 'static,
    ) -> Self {
        self.consume(move |call, batch| {
            Box::pin(async move {
                for message in batch {
                    if is_held(message.offset()) {
                        tokio::select! {
                            () = gate.pass() => {}
                            () = call.ctx.stopping() => return Ok(()),
                        }
                    }
                    step(&call, message)?;
                }
                Ok(())
            })
        })
    }

    /// Takes 20 ms for a message, marks each, and heeds the stop signal.
    pub fn slow(self) -> Self {
        self.consume(|call, batch| {
            Box::pin(async move { call.finish_slowly(batch, millis(20)).await })
        })
    }

    /// Marks manually, and only collects the positions of what it handles in the call's buffer.
    pub fn buffering(self) -> Self {
        self.manual_marking().consume(|call, batch| {
            call.buffer.extend(batch.iter().map(|message| message.position()));
            Box::pin(async move { call.handle_all(batch) })
        })
    }

    /// Like [`buffering`](Self::buffering), and marks the buffer in `closed`.
    pub fn buffering_until_closed(self) -> Self {
        self.buffering().closed(|call| {
            call.buffer.drain(..).for_each(|position| call.ctx.mark(position));
            Box::pin(async { Ok(()) })
        })
    }

    fn built_routes(&self) -> Routes<Cast> {
        let route = match (self.manual_marking, self.script.tick.is_some()) {
            (false, false) => Route::new::<Automatic>(&self.topic),
            (false, true) => Route::new::<AutomaticTicking>(&self.topic),
            (true, false) => Route::new::<Manual>(&self.topic),
            (true, true) => Route::new::<ManualTicking>(&self.topic),
        };
        let lanes = self.setup.lanes.iter();
        let options = lanes
            .fold(self.options.clone(), |options, &lanes| options.virtual_partitions_max(lanes));
        let group = ConsumerGroup::new(&self.group).route(route.options(options));
        let multiplexing = self.multiplexing.iter().cloned();
        Routes::new().consumer_group(multiplexing.fold(group, ConsumerGroup::multiplexing))
    }

    /// Starts one more member.
    pub fn start(&self) -> Member {
        let routes = self.table.map_or_else(|| self.built_routes(), |table| table());
        let config = self.setup.configure(self.config.clone());
        let member = self.journal.next_member();
        let cast = Cast { script: self.script.clone(), journal: self.journal, member };
        Member::numbered(member, App::with_state(routes, cast).config(config), self.single_threaded)
    }
}
