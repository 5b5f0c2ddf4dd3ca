//! Applies the shared rules to a table, and puts each violation on its token.

use std::collections::BTreeMap;

use karafka_rules::{
    self as rules, MultiplexingOptions, Options, Properties, Setting, Subject, Table, TableLevel,
    Value, Violation,
};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Ident;

use crate::ast::{
    Child, Group, Module, MultiplexingOption, Property, Route, RouteOption, Scoped, Topic,
};
use crate::diagnostics::Diagnostics;

/// No setting takes this value, and the rules skip such values.
const UNREADABLE: Value = Value::Count(u64::MAX);

pub fn routes(root: &Module, diagnostics: &mut Diagnostics) {
    let mut model = Model { has_unknown_topics: root.has_unknown_topics(), ..Model::default() };
    model.module(root, TableLevel::App, &[]);
    // Routes outside any group have been reported, and make the table look empty.
    if root.children.is_empty() || !model.table.groups.is_empty() {
        let whole = Site { name: Some(root.ident.to_token_stream()), ..Site::default() };
        model.sites.insert(TableLevel::App, whole);
    }
    for violation in model.table.check_relations() {
        model.report(violation, diagnostics);
    }
}

/// The tokens of one level of the table.
#[derive(Default)]
struct Site<'a> {
    /// `None` if the name has been reported, or is a `const`.
    name: Option<TokenStream>,
    options: &'a [RouteOption],
    dead_letters: Option<&'a Topic>,
    /// What to blame if a route cannot be transactional.
    transactional: Option<&'a Ident>,
    /// What to blame if a route cannot declare its topic as it does.
    declare: Option<&'a Ident>,
    properties: &'a [Property],
    multiplexing: &'a [MultiplexingOption],
    /// Its `cfg` predicates, and those of the modules around it.
    cfg: Vec<&'a TokenStream>,
}

/// The table that the generated code would build with every `#[cfg]` true.
#[derive(Default)]
struct Model<'a> {
    table: Table<()>,
    sites: BTreeMap<TableLevel, Site<'a>>,
    /// If so, the compiler checks the dead-letter topics.
    has_unknown_topics: bool,
}

impl<'a> Model<'a> {
    fn module(&mut self, module: &'a Module, mut place: TableLevel, outer_cfg: &[&'a TokenStream]) {
        let cfg: Vec<_> = outer_cfg.iter().copied().chain(&module.cfg).collect();
        if let Some(written) = &module.consumer_group {
            let mut group = rules::ConsumerGroup::new(&name(written));
            (group.defaults, group.properties) = (options(&written.defaults), properties(written));
            group.multiplexing.declared = multiplexing(written);
            group.cluster = written.cluster.as_ref().map(|it| rules::Cluster::new(&it.value()));
            place = TableLevel::Group(self.table.groups.len());
            self.table.groups.push(group);
            self.sites.insert(place, Site::of_group(written, &cfg));
        }
        if let (Some(written), TableLevel::Group(g)) = (&module.subscription_group, place) {
            let mut group = rules::SubscriptionGroup::new(Some(&name(written)));
            (group.defaults, group.properties) = (options(&written.defaults), properties(written));
            group.multiplexing.declared = multiplexing(written);
            let siblings = &mut self.table.groups[g].subscriptions;
            place = TableLevel::Subscription(g, siblings.len());
            siblings.push(group);
            self.sites.insert(place, Site::of_group(written, &cfg));
        }
        for child in &module.children {
            match child {
                Child::Module(_, inner) => self.module(inner, place, &cfg),
                Child::Route(route) => self.route(route, place, &cfg),
            }
        }
    }

    fn route(&mut self, written: &'a Route, parent: TableLevel, outer_cfg: &[&'a TokenStream]) {
        let (g, s) = match parent {
            TableLevel::Subscription(g, s) => (g, s),
            // Each route gets a connection to itself here, which no rule can tell from a shared
            // one. That keeps the order of the source, so the later of two routes is blamed.
            TableLevel::Group(g) => {
                let siblings = &mut self.table.groups[g].subscriptions;
                siblings.push(rules::SubscriptionGroup::new(None));
                (g, siblings.len() - 1)
            }
            TableLevel::App | TableLevel::Route(..) => return,
        };
        let topic = match &written.topic {
            Some(Topic::Literal(topic)) => Some(topic),
            Some(Topic::Const(_)) | None => None,
        };
        // The rules skip an illegal name such as the empty one.
        let mut route = rules::Route::new(&topic.map(|it| it.value()).unwrap_or_default(), ());
        route.options = options(&written.options);
        (route.kind, route.is_pattern) = (written.kind, written.is_pattern);
        let declare = written.per_route.declare.as_ref();
        if declare.is_some() {
            route.options.declare();
        }
        for Property { name, value } in &written.per_route.topic_config {
            route.options.set_topic_config(&name.value(), value);
        }
        let (transactional, lanes) = (&written.per_route.transactional, &written.per_route.lanes);
        if transactional.is_some() {
            route.options.enable_transactions();
        }
        if lanes.is_some() {
            route.options.enable_lanes();
        }
        // The route is blamed, since a module's attribute may be right for its other routes.
        let own_attribute = transactional.iter().chain(lanes).find_map(Scoped::own);
        let dead_letters = written.per_route.dead_letter_topic().map(|topic| &topic.value);
        if written.per_route.dead_letters.is_some() {
            let value = match dead_letters {
                Some(Topic::Literal(name)) if !self.has_unknown_topics => {
                    Value::Topic(name.value())
                }
                _ => UNREADABLE,
            };
            route.options.set(Setting::DeadLetterTopic, value);
        }
        let siblings = &mut self.table.groups[g].subscriptions[s].routes;
        let site = Site {
            name: topic.map(ToTokens::to_token_stream),
            options: &written.options,
            dead_letters,
            transactional: own_attribute.or(Some(&written.consumer)),
            declare: declare.and_then(Scoped::own).or(Some(&written.consumer)),
            properties: &[],
            multiplexing: &[],
            cfg: outer_cfg.iter().copied().chain(&written.cfg).collect(),
        };
        self.sites.insert(TableLevel::Route(g, s, siblings.len()), site);
        siblings.push(route);
    }

    fn report(&self, violation: Violation, diagnostics: &mut Diagnostics) {
        let Some(site) = self.sites.get(&violation.place) else { return };
        let Some(tokens) = site.tokens(violation.subject) else { return };
        if violation.clashes_with.is_empty() {
            return diagnostics.report(tokens, violation.problem);
        }
        // Two items clash only in a build that has both.
        let own = &site.cfg;
        let others = violation.clashes_with.iter().filter_map(|place| self.sites.get(place));
        let others = others.map(|Site { cfg, .. }| quote!(all(#(#cfg),*)));
        diagnostics.report_if(quote!(all(#(#own,)* any(#(#others),*))), tokens, violation.problem);
    }
}

impl<'a> Site<'a> {
    fn of_group(group: &'a Group, cfg: &[&'a TokenStream]) -> Self {
        Self {
            name: group.name.as_ref().map(ToTokens::to_token_stream),
            options: &group.defaults,
            dead_letters: None,
            transactional: None,
            declare: None,
            properties: &group.properties,
            multiplexing: group.multiplexing.as_ref().map_or(&[], |it| &it.options),
            cfg: cfg.to_vec(),
        }
    }

    fn tokens(&self, subject: Subject) -> Option<TokenStream> {
        match subject {
            Subject::Name | Subject::Cluster => self.name.clone(),
            Subject::Option(Setting::DeadLetterTopic) => Some(self.dead_letters?.to_token_stream()),
            Subject::Option(setting) => {
                Some(self.options.iter().find(|option| option.setting == setting)?.tokens.clone())
            }
            Subject::Transactional => Some(self.transactional?.to_token_stream()),
            Subject::Declare => Some(self.declare?.to_token_stream()),
            Subject::Multiplexing(key) => {
                Some(self.multiplexing.iter().find(|option| option.key == key)?.tokens.clone())
            }
            Subject::Property(index) => Some(self.properties.get(index)?.name.to_token_stream()),
        }
    }
}

fn name(group: &Group) -> String {
    group.name.as_ref().map(|name| name.value()).unwrap_or_default()
}

fn options(written: &[RouteOption]) -> Options {
    let mut options = Options::default();
    for option in written {
        options.set(option.setting, option.value.clone().unwrap_or(UNREADABLE));
    }
    options
}

fn multiplexing(group: &Group) -> Option<MultiplexingOptions> {
    let options = group.multiplexing.as_ref()?.options.iter();
    Some(options.map(|option| (option.key, option.value.clone().unwrap_or(UNREADABLE))).collect())
}

fn properties(group: &Group) -> Properties {
    let mut properties = Properties::default();
    for property in &group.properties {
        properties.push(&property.name.value(), &property.value);
    }
    properties
}
