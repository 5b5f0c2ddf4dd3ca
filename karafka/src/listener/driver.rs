//! Runs the listener's state machine on a connection. Production, the test kit and the simulation
//! differ only in the [`Host`], and in who calls [`Driver::run_once`].

use std::time::Instant;

use crate::cluster::Connection;
use crate::machine::Partition;
use crate::machine::listener::protocol::ConnectionError;
use crate::machine::listener::{Action, AppState, Input, Listener, Notice, Open, Settings};

pub(crate) type Connected<P> = (Box<dyn Connection>, Open<P>);

/// The app that a listener runs in.
pub(crate) trait Host {
    type Partition: Partition;

    fn now(&self) -> Instant;
    fn app_state(&self) -> AppState;
    fn connect(&mut self) -> Result<Connected<Self::Partition>, ConnectionError>;
    fn notify(&mut self, notice: Notice);
    /// Called twice a second, or less often while no partition has work, for health and metrics.
    fn publish_figures(
        &mut self,
        listener: &Listener<Self::Partition>,
        connection: &dyn Connection,
    );
}

pub(crate) struct Driver<H: Host> {
    /// Declared first, so that its partitions are released before the connection goes.
    listener: Listener<H::Partition>,
    connection: Option<Box<dyn Connection>>,
    host: H,
}

impl<H: Host> Driver<H> {
    pub fn new(settings: Settings, host: H) -> Self {
        Self { listener: Listener::new(settings, host.now()), connection: None, host }
    }

    pub fn listener(&self) -> &Listener<H::Partition> {
        &self.listener
    }

    #[cfg(feature = "fault-injection")]
    pub fn connection(&self) -> Option<&dyn Connection> {
        self.connection.as_deref()
    }

    /// One iteration of the poll loop: feeds the listener these inputs and the connection's events,
    /// and runs its actions. Returns when to call it again, or `None` to wait for a wake-up.
    pub fn run_once(
        &mut self,
        inputs: impl IntoIterator<Item = Input<H::Partition>>,
    ) -> Option<Instant> {
        let now = self.host.now();
        self.listener.handle(Input::App(self.host.app_state()), now);
        inputs.into_iter().for_each(|input| self.listener.handle(input, now));
        self.carry_out(now);
        if let Some(connection) = &mut self.connection {
            while let Some(response) = connection.poll(now) {
                self.listener.handle(Input::Group(response), now);
            }
            for id in connection.readable(now) {
                self.listener.handle(Input::Readable(id), now);
            }
        }
        self.listener.handle(Input::Tick, now);
        self.carry_out(now);
        let for_connection = self.connection.as_mut().and_then(|connection| connection.flush(now));
        self.listener.next_deadline().into_iter().chain(for_connection).min()
    }

    fn carry_out(&mut self, now: Instant) {
        while let Some(action) = self.listener.poll_action() {
            match (action, &mut self.connection) {
                (Action::Tell(notice), _) => self.host.notify(notice),
                (Action::Connect, _) => {
                    let connected = self.host.connect().map(|(connection, open)| {
                        self.connection = Some(connection);
                        open
                    });
                    self.listener.handle(Input::Connected(connected), self.host.now());
                }
                (Action::Disconnect(timeout), connection) => {
                    connection.take().into_iter().for_each(|it| it.close(timeout));
                }
                (Action::Group(request), Some(connection)) => connection.send(request, now),
                (Action::Fetch(request), Some(connection)) => connection.control(request, now),
                (Action::Read(id, credit), Some(connection)) => {
                    let read = connection.read(id, credit, now);
                    self.listener.handle(Input::Read(read), now);
                }
                (Action::PublishFigures, Some(connection)) => {
                    self.host.publish_figures(&self.listener, &**connection);
                }
                (_, None) => {}
            }
        }
    }
}
