//! Reads the tree of a `#[karafka::routes]` module, and takes our attributes out of it.

use std::mem;

use karafka_rules::scheduler::takes;
use karafka_rules::{Problem, RouteKind, declare};
use proc_macro2::TokenStream;
use syn::{Ident, Item, ItemMod, ItemStruct, ItemType, LitStr, Type, parse_quote};

use super::arguments::Named;
use super::attributes::{Attributes, Written};
use super::vocabulary::{self, Attr, ItemKind};
use super::{recurring, scheduler};
use crate::ast::{
    Child, Group, Module, Multiplexing, PerRoute, Property, Route, RouteOption, Scoped,
};
use crate::diagnostics::Diagnostics;

pub const STATE: &str = "state";

/// The type of the table's state.
pub fn routes_arguments(arguments: TokenStream, diagnostics: &mut Diagnostics) -> Type {
    let usage = "#[karafka::routes(state = AppState)]";
    let mut named = Named::parse(arguments, "routes", &[STATE], usage, diagnostics);
    match named.take(STATE) {
        Some((_, state)) => state,
        None => named.stray_type().unwrap_or_else(|| parse_quote!(())),
    }
}

pub fn routes<'a>(
    item: &'a mut Item,
    diagnostics: &mut Diagnostics,
) -> Option<(&'a mut ItemMod, Module)> {
    match item {
        Item::Mod(module @ ItemMod { content: Some(_), .. }) => {
            let mut reader = Reader { diagnostics, routes: 0 };
            let root = reader.module(module, Enclosing::default());
            Some((module, root))
        }
        _ => {
            diagnostics.error(
                Ident::new("routes", proc_macro2::Span::call_site()),
                "`#[karafka::routes]` belongs on an inline module",
                "write `#[karafka::routes] mod app { ... }`, with the groups and routes inside",
            );
            None
        }
    }
}

/// What the modules around an item mean for it.
#[derive(Clone, Default)]
struct Enclosing {
    in_consumer_group: bool,
    in_subscription_group: bool,
    /// Set below a group attribute that was refused, whose routes need no error of their own.
    is_excused: bool,
    /// From the modules since the nearest group.
    options: Vec<RouteOption>,
    properties: Vec<Property>,
    multiplexing: Option<Multiplexing>,
    /// From all modules.
    per_route: PerRoute,
}

impl Enclosing {
    fn add_options(&mut self, nearer: Vec<RouteOption>) {
        self.options.retain(|outer| nearer.iter().all(|option| option.setting != outer.setting));
        self.options.extend(nearer);
    }

    fn add_properties(&mut self, nearer: Vec<Property>) {
        let known = |property: &Property| karafka_rules::Property::find(&property.name.value());
        self.properties.retain(|outer| nearer.iter().all(|inner| known(inner) != known(outer)));
        self.properties.extend(nearer);
    }

    fn open_group(&mut self, name: Written<LitStr>) -> Group {
        Group {
            name: name.value,
            cluster: None,
            defaults: mem::take(&mut self.options),
            properties: mem::take(&mut self.properties),
            multiplexing: self.multiplexing.take(),
        }
    }
}

struct Reader<'a> {
    diagnostics: &'a mut Diagnostics,
    routes: usize,
}

impl Reader<'_> {
    fn module(&mut self, item: &mut ItemMod, mut around: Enclosing) -> Module {
        let mut own = Attributes::take(&mut item.attrs, ItemKind::Module, self.diagnostics);
        let is_misplaced_route = own.lost_its_topic();
        around.is_excused |= own.refused.contains(&Attr::ConsumerGroup);
        around.add_options(mem::take(&mut own.options));
        around.add_properties(mem::take(&mut own.properties));
        around.multiplexing = own.multiplexing.take().or(around.multiplexing);
        around.per_route.add(mem::take(&mut own.per_route));
        around.per_route.enter_module();
        let is_group = own.consumer_group.is_some() || own.subscription_group.is_some();
        if around.in_consumer_group
            && !is_group
            && let Some((_, name)) = own.names.iter().find(|(attr, _)| *attr == Attr::Kafka)
        {
            self.diagnostics.error(
                name,
                "`#[kafka]` sets up a connection, and this module has none of its own",
                "move it to the group's module, or add `#[subscription_group(\"name\")]` here",
            );
        }
        let mut module = Module {
            ident: item.ident.clone(),
            cfg: own.cfg,
            consumer_group: own.consumer_group.and_then(|it| self.consumer_group(it, &mut around)),
            subscription_group: (own.subscription_group)
                .and_then(|it| self.subscription_group(it, &mut around)),
            children: Vec::new(),
        };
        match (own.cluster, &mut module.consumer_group) {
            (Some(cluster), Some(group)) => group.cluster = cluster.value,
            (Some(cluster), None) if !around.is_excused => {
                self.diagnostics.report(cluster.name, Attr::Cluster.misplaced());
                own.names.retain(|(attr, _)| *attr != Attr::Cluster);
            }
            _ => {}
        }
        let items = item.content.iter_mut().flat_map(|(_, items)| items);
        for (position, item) in items.enumerate() {
            module.children.extend(self.item(position, item, &around));
        }
        if is_misplaced_route {
            module.children.push(self.placeholder(item.ident.clone()));
        }
        if module.children.is_empty()
            && !is_group
            && let Some((_, name)) = own.names.first()
        {
            let message = format!("`#[{name}]` has no effect, since this module has no routes");
            self.diagnostics.error(name, message, "move it to a module that has routes");
        }
        module
    }

    fn consumer_group(&mut self, id: Written<LitStr>, around: &mut Enclosing) -> Option<Group> {
        if around.in_consumer_group {
            let hint =
                "move this module out of the outer group, or make it a `#[subscription_group]`";
            self.diagnostics.error(id.name, "consumer groups cannot be nested", hint);
            around.is_excused = true;
            return None;
        }
        around.in_consumer_group = true;
        Some(around.open_group(id))
    }

    fn subscription_group(
        &mut self,
        name: Written<LitStr>,
        around: &mut Enclosing,
    ) -> Option<Group> {
        let problem = if around.in_subscription_group {
            let hint = "move this module next to the outer one, in their consumer group";
            Problem::new("subscription groups cannot be nested", hint)
        } else if !around.in_consumer_group {
            outside_group("subscription group")
        } else {
            around.in_subscription_group = true;
            return Some(around.open_group(name));
        };
        if !mem::replace(&mut around.is_excused, true) {
            self.diagnostics.report(name.name, problem);
        }
        None
    }

    fn item(&mut self, position: usize, item: &mut Item, around: &Enclosing) -> Option<Child> {
        let child = match item {
            Item::Mod(module) if !vocabulary::is_table(module) => {
                let module = self.module(module, around.clone());
                let matters = !module.children.is_empty()
                    || module.consumer_group.is_some()
                    || module.subscription_group.is_some();
                return matters.then(|| Child::Module(position, Box::new(module)));
            }
            _ => self.route(item, around),
        };
        let had_topic = vocabulary::misplaced_attributes(item, self.diagnostics);
        child.or_else(|| had_topic.then(|| self.placeholder(parse_quote!(misplaced))))
    }

    fn route(&mut self, item: &mut Item, around: &Enclosing) -> Option<Child> {
        let (Item::Struct(ItemStruct { attrs, ident, generics, .. })
        | Item::Type(ItemType { attrs, ident, generics, .. })) = item
        else {
            return None;
        };
        let (consumer, parameters) = (ident.clone(), generics.params.clone());
        let mut own = Attributes::take(attrs, ItemKind::Type, self.diagnostics);
        let kind = match (&own.recurring, &own.scheduled_messages) {
            (Some(_), _) => RouteKind::Recurring,
            (None, Some(_)) => RouteKind::Scheduler,
            (None, None) => RouteKind::Consumer,
        };
        let topic = own.recurring.take().or(own.scheduled_messages.take()).or(own.topic.take());
        let Some(topic) = topic else {
            if !own.lost_its_topic() {
                let (_, name) = own.names.first()?;
                let message = format!("`#[{name}]` is for routes, and `{consumer}` has no topic");
                self.diagnostics.error(name, message, "add `#[topic(\"name\")]`");
            }
            return Some(self.placeholder(consumer));
        };
        let is_excused = around.is_excused || own.refused.contains(&Attr::ConsumerGroup);
        if !around.in_consumer_group && !is_excused {
            self.diagnostics.report(&topic.name, outside_group("route"));
        }
        // A group would have taken it, so it stands on a plain module inside one.
        if let Some(Multiplexing { name, .. }) = &around.multiplexing
            && around.in_consumer_group
            && !is_excused
        {
            self.diagnostics.error(
                name,
                "`#[multiplexing]` sets up connections, and this module has none of its own",
                "move it to the group's module, or add `#[subscription_group(\"name\")]` here",
            );
        }
        let mut options = around.clone();
        options.add_options(own.options);
        options.per_route.add(own.per_route);
        let is_pattern = own.is_pattern && kind == RouteKind::Consumer;
        if is_pattern {
            options.options.retain(|option| !option.setting.declares());
            options.per_route.topic_config.clear();
            if let Some(name) = options.per_route.declare.take().as_ref().and_then(Scoped::own) {
                self.diagnostics.report(name, declare::with_pattern());
            }
        }
        let mut may_be_task = true;
        if kind == RouteKind::Recurring {
            options.options.retain(|option| kind.takes(option.setting));
            let transactional = options.per_route.transactional;
            options.per_route = PerRoute { transactional, ..PerRoute::default() };
            may_be_task = recurring::check(item, &own.names, self.diagnostics);
        }
        let is_sound = if kind == RouteKind::Scheduler {
            options.options.retain(|option| takes(option.setting));
            let PerRoute { declare, topic_config, .. } = options.per_route;
            options.per_route = PerRoute { declare, topic_config, ..PerRoute::default() };
            scheduler::attributes(&own.names, self.diagnostics);
            scheduler::marker(item, &consumer, self.diagnostics)
        } else {
            if !parameters.is_empty() {
                self.diagnostics.error(
                    &parameters,
                    format!("`{consumer}` is generic, and a route needs one type"),
                    format!(
                        "move `#[{0}]` to an alias: `#[{0}(..)] type Orders = {consumer}<Order>;`",
                        if kind == RouteKind::Recurring { "recurring" } else { "topic" }
                    ),
                );
            }
            parameters.is_empty()
                && may_be_task
                && !own.refused.contains(&Attr::Init)
                && own.init.as_ref().is_none_or(|init| init.value.is_some())
        };
        Some(Child::Route(Box::new(Route {
            number: self.next_number(),
            consumer,
            cfg: own.cfg,
            // Its topic would be compared with those of a group that it was not meant for.
            topic: topic.value.filter(|_| around.in_consumer_group && !is_excused),
            kind,
            is_pattern,
            contract: own.contract.filter(|_| kind == RouteKind::Consumer),
            produces: if kind == RouteKind::Scheduler { Vec::new() } else { own.produces },
            init: own.init.and_then(|init| init.value),
            options: options.options,
            per_route: options.per_route,
            is_buildable: around.in_consumer_group && is_sound,
        })))
    }

    /// Stands for a route that has been reported, so that its group does not count as empty.
    fn placeholder(&mut self, consumer: Ident) -> Child {
        Child::Route(Box::new(Route {
            number: self.next_number(),
            consumer,
            cfg: Vec::new(),
            topic: None,
            kind: RouteKind::Consumer,
            is_pattern: false,
            contract: None,
            produces: Vec::new(),
            init: None,
            options: Vec::new(),
            per_route: PerRoute::default(),
            is_buildable: false,
        }))
    }

    fn next_number(&mut self) -> usize {
        self.routes += 1;
        self.routes
    }
}

fn outside_group(what: &str) -> Problem {
    Problem::new(
        format!("this {what} is in no consumer group"),
        "write `#[consumer_group(\"id\")]` on a module around it, or below `#[karafka::routes]`",
    )
}
