//! The thread that starts and stops one consumer group's connections, as its scaler decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use karafka_rules::Multiplexing;

use crate::client::{AdminClient, ClientError, Code};
use crate::event::{Event, ScaleReason, log_line};
use crate::kafka::process_of;
use crate::listener::{Control, Listener};
use crate::machine::{Change, Connection, GroupDescription, Member, Scaler};
use crate::properties::Properties;
use crate::text::Escaped;
use crate::time::Throttle;
use crate::worker::Route;

/// A subscription group's listeners, by number: `max` of them, running or not.
pub(super) struct Multiplex {
    pub limits: Multiplexing,
    pub listeners: Vec<Arc<Listener>>,
    /// What their clients are built with.
    pub properties: Properties,
    pub routes: Vec<Arc<Route>>,
}

/// The interval between a group's scaling checks. `None` if all its connection counts are fixed.
pub(super) fn pace(limits: impl Iterator<Item = Multiplexing>) -> Option<Duration> {
    let shortest = limits.filter(|limits| limits.min < limits.max).map(|l| l.scale_delay).min()?;
    Some((shortest / 4).clamp(Duration::from_millis(25), Duration::from_secs(5)))
}

pub(super) struct GroupScaling {
    pub process: String,
    pub multiplexes: Vec<Multiplex>,
    pub control: Arc<Control>,
    /// Whether to send DescribeGroups, which the embedded broker does not support.
    pub describes_group: bool,
}

impl GroupScaling {
    /// Returns when the app goes quiet or stops.
    pub fn run(self, pace: Duration) {
        let limits: Vec<_> = self.multiplexes.iter().map(|multiplex| multiplex.limits).collect();
        let mut scaler =
            Scaler::new(self.process.clone(), &limits, fastrand::u64(..), Instant::now());
        let (mut admin, mut problems) = (None, Throttle::default());
        while self.control.keeps_running_for(pace) {
            if !scaler.wants_description(&self.connections(pace), Instant::now()) {
                continue;
            }
            let description = self.description(&mut admin).unwrap_or_else(|error| {
                let is_denied = matches!(
                    error.code,
                    Code::GROUP_AUTHORIZATION_FAILED | Code::UNSUPPORTED_FEATURE
                );
                if self.control.is_running() && problems.admits(error.code, Instant::now()) {
                    let effect = match is_denied {
                        true => {
                            "no connection is given up for another process; allow `Describe` on it"
                        }
                        false => "the number of connections stays as it is for now",
                    };
                    let (group, cause) = (self.any_listener().id.group(), Escaped(&error.text));
                    log_line!(
                        warn,
                        group = group,
                        "cannot describe the group ({cause}), so {effect}"
                    );
                }
                if is_denied { GroupDescription::Unknown } else { GroupDescription::Rebalancing }
            });
            if let Some(change) =
                scaler.decide(&self.connections(pace), &description, Instant::now())
            {
                self.apply(change);
            }
        }
    }

    fn any_listener(&self) -> &Listener {
        &self.multiplexes[0].listeners[0]
    }

    fn connections(&self, pace: Duration) -> Vec<Connection> {
        let of_multiplex = self.multiplexes.iter().enumerate().flat_map(|(index, multiplex)| {
            let listeners = multiplex.listeners.iter();
            listeners.filter_map(move |listener| self.control.connection(&listener.id, index, pace))
        });
        of_multiplex.collect()
    }

    fn description(
        &self,
        admin: &mut Option<AdminClient>,
    ) -> Result<GroupDescription, ClientError> {
        if !self.describes_group {
            return Ok(GroupDescription::Unknown);
        }
        let listener = self.any_listener();
        let client =
            admin.take().map_or_else(|| AdminClient::new(&self.multiplexes[0].properties), Ok)?;
        let (client, members) =
            client.members(listener.id.group(), || self.control.is_running())?;
        *admin = Some(client);
        let Some(members) = members.filter(|members| !members.is_empty()) else {
            return Ok(GroupDescription::Rebalancing);
        };
        let ours = members.iter().filter_map(|member| {
            self.multiplexes.iter().enumerate().find_map(|(subscription, multiplex)| {
                let name = multiplex.listeners[0].id.subscription_group();
                let process = process_of(&member.client_id, name)?.to_owned();
                Some(Member { process, subscription, partitions: member.partitions.len() })
            })
        });
        Ok(GroupDescription::Stable(ours.collect()))
    }

    fn apply(&self, Change { subscription, number, reason }: Change) {
        if !self.control.is_running() {
            return;
        }
        let listener = &self.multiplexes[subscription].listeners[number];
        listener.report(Event::Scaled { listener: listener.id.clone(), reason });
        match reason {
            ScaleReason::Sharing => listener.start(),
            ScaleReason::Idle | ScaleReason::Yielding => self.control.retire(&listener.id),
        }
    }
}
