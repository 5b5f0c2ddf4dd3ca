//! An app that reads one contract, and notes what it decodes.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use karafka::prelude::*;
use karafka::routing::{ConsumerGroup, Route, RouteOptions};
use karafka::{Config, Contract, Deserializer, FromState, Routes};
use karafka_tests::{Broker, Topic, eventually_eq};

use super::{Member, Scene, millis, quick_config};

type Seen<C> = Arc<Mutex<Vec<(<C as Contract>::Key, <C as Contract>::Payload)>>>;

pub struct Reading<C: Contract> {
    pub scene: Scene,
    pub dead_letters: Topic,
    /// It points the contract at the scene's topic.
    pub config: Config,
    pub options: RouteOptions,
    seen: Seen<C>,
}

#[karafka::consumer(contract = C)]
struct Note<C: Contract>(Seen<C>);

impl<C> Consumer for Note<C>
where
    C: Contract<
            Key: Send,
            Payload: Send,
            Format: Deserializer<C::Payload>,
            KeyFormat: Deserializer<C::Key>,
        >,
{
    async fn consume(&mut self, batch: &Batch<C::Payload, C::Key>, ctx: &Ctx) -> karafka::Result {
        for message in batch {
            let decoded = (message.key()?, message.payload()?);
            self.0.lock().unwrap().push(decoded);
            ctx.mark(message);
        }
        Ok(())
    }
}

impl<C> Reading<C>
where
    C: Contract<Key: Clone + Debug + PartialEq + Send, Payload: Clone + Debug + PartialEq + Send>,
    C::Format: Deserializer<C::Payload> + FromState<()>,
    C::KeyFormat: Deserializer<C::Key> + FromState<()>,
{
    /// Any error but a transient one makes a dead letter at once.
    pub fn new(registry: &str, partitions: i32) -> Self {
        let (scene, dead_letters) = (Scene::new(partitions), Broker::shared().topic(1));
        let config = quick_config(&scene.address).rename_contract(C::TOPIC, scene.topic.name());
        let options = RouteOptions::new().retry_backoff(millis(100)).retry_max_backoff(millis(200));
        let options =
            options.dead_letter_queue(dead_letters.name()).dead_letter_queue_max_retries(0);
        Self {
            scene,
            dead_letters,
            config: config.schema_registry(registry),
            options,
            seen: Arc::default(),
        }
    }

    pub fn with(self, option: &str, value: impl std::fmt::Display) -> Self {
        Self { config: self.config.schema_registry_option(option, value), ..self }
    }

    pub fn start(&self) -> Member {
        let seen = self.seen.clone();
        let route = Route::typed_with_init(C::TOPIC, move |()| Note::<C>(seen.clone()));
        let route = route.contract::<C>().build().options(self.options.clone());
        let routes =
            Routes::new().consumer_group(ConsumerGroup::new(self.scene.group.id()).route(route));
        Member::start(App::new(routes).config(self.config.clone()))
    }

    #[track_caller]
    pub fn wait_for(&self, expected: Vec<(C::Key, C::Payload)>) {
        eventually_eq("what is decoded", expected, || self.seen.lock().unwrap().clone());
    }

    /// The `karafka-error` of each dead letter.
    pub fn errors(&self) -> Vec<String> {
        let letters = self.dead_letters.read(0);
        letters.iter().map(|it| it.header("karafka-error").unwrap().to_owned()).collect()
    }
}
