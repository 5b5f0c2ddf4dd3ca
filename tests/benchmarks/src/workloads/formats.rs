//! The drain in each format, and sending with and without a contract.

use anyhow::{Result, ensure};
use karafka::Config;
use karafka_tests::{Broker, Registry, Topic, block_on};

use super::{BACKLOG, Name, Workload, with_rate};
use crate::contestants::{Contestant, sender};
use crate::job::{Entrance, Job, Run, Work};
use crate::order::{Orders, PARTITIONS};
use crate::report::Figure;

struct Setting<'a> {
    broker: &'a Broker,
    entrance: Entrance,
    /// What each run must arrive at.
    written: Orders,
}

impl<'a> Setting<'a> {
    fn new(broker: &'a Broker, messages: u64) -> Self {
        let registry = Some(Registry::shared().url());
        let mut written = Orders::over(PARTITIONS);
        (0..messages).for_each(|_| drop(written.next_order()));
        Self {
            broker,
            entrance: Entrance { registry, ..Entrance::plaintext(broker.address()) },
            written,
        }
    }

    fn start<'t>(&self, contestant: Contestant, topic: &'t Topic) -> Result<Run<'t>> {
        let (entrance, group) = (self.entrance.clone(), self.broker.group());
        Run::start_at(entrance, contestant, group, topic, self.written.count, Work::Nothing)
    }
}

pub struct Formats<'a> {
    setting: Setting<'a>,
    /// The same orders, as each contestant reads them.
    topics: Vec<(Contestant, Topic)>,
}

impl<'a> Formats<'a> {
    pub fn new(broker: &'a Broker, messages: u64) -> Result<Self> {
        let setting = Setting::new(broker, messages);
        let backlog =
            BACKLOG.iter().fold(Config::new(), |config, (name, value)| config.kafka(name, value));
        let write = |&contestant: &Contestant| {
            let topic = broker.topic(PARTITIONS);
            let Entrance { address: brokers, certificate, registry } = setting.entrance.clone();
            let (group, work) = (String::new(), Work::Nothing);
            let job = Job {
                brokers,
                certificate,
                registry,
                topic: topic.name().into(),
                group,
                messages,
                work,
            };
            block_on(sender::run(contestant, backlog.clone().kafka("linger.ms", 50), &job))?;
            Ok((contestant, topic))
        };
        Ok(Self {
            topics: Name::Formats.contestants().iter().map(write).collect::<Result<_>>()?,
            setting,
        })
    }
}

impl Workload for Formats<'_> {
    fn title(&self) -> String {
        format!("formats, {} messages", self.setting.written.count)
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let (_, topic) =
            self.topics.iter().find(|it| it.0 == contestant).expect("each has a topic");
        Ok(with_rate(&self.setting.start(contestant, topic)?.finish(&self.setting.written)?))
    }
}

pub struct Sends<'a>(Setting<'a>);

impl<'a> Sends<'a> {
    pub fn new(broker: &'a Broker, messages: u64) -> Self {
        Self(Setting::new(broker, messages))
    }
}

impl Workload for Sends<'_> {
    fn title(&self) -> String {
        format!("sends, {} messages", self.0.written.count)
    }

    fn run(&self, contestant: Contestant) -> Result<Vec<Figure>> {
        let topic = self.0.broker.topic(PARTITIONS);
        let outcome = self.0.start(contestant, &topic)?.outcome()?;
        let stored: i64 = topic.end_offsets().iter().sum();
        ensure!(stored as u64 == self.0.written.count, "`{}` wrote {stored}", contestant.label());
        topic.delete();
        Ok(with_rate(&outcome))
    }
}
