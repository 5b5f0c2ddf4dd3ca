//! The attributes of a route table: their names, and where each may stand.

use karafka_rules::{Problem, Setting, closest};
use proc_macro2::{Span, TokenTree};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Ident, Item, ItemMod, Meta};

use crate::diagnostics::Diagnostics;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attr {
    ConsumerGroup,
    SubscriptionGroup,
    Cluster,
    Kafka,
    Multiplexing,
    Topic,
    ScheduledMessages,
    Recurring,
    Init,
    Produces,
    Filter,
    Middleware,
    Transactional,
    /// The attribute of one or more [`Setting`]s.
    Options(&'static str),
}

/// The kind of item that an attribute is written on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ItemKind {
    Module,
    /// A struct or a type alias.
    Type,
}

impl Attr {
    pub fn all() -> impl Iterator<Item = Self> {
        [
            Self::ConsumerGroup,
            Self::SubscriptionGroup,
            Self::Cluster,
            Self::Kafka,
            Self::Multiplexing,
            Self::Topic,
            Self::ScheduledMessages,
            Self::Init,
            Self::Produces,
            Self::Filter,
            Self::Middleware,
            Self::Transactional,
        ]
        .into_iter()
        .chain(Setting::ALL.map(Self::of))
    }

    pub fn of(setting: Setting) -> Self {
        if setting.recurs() { Self::Recurring } else { Self::Options(setting.attribute()) }
    }

    pub fn exact(ident: &Ident) -> Option<Self> {
        Self::all().find(|attr| ident == attr.name())
    }

    /// The attribute that `ident` names or misspells. Anything else may be another crate's
    /// attribute, and is left for the compiler to resolve or refuse.
    pub fn nearest(ident: &Ident) -> Option<Self> {
        let name = closest(&ident.to_string(), Self::all().map(Self::name))?;
        Self::all().find(|attr| attr.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ConsumerGroup => "consumer_group",
            Self::SubscriptionGroup => "subscription_group",
            Self::Cluster => "cluster",
            Self::Kafka => "kafka",
            Self::Multiplexing => "multiplexing",
            Self::Topic => "topic",
            Self::ScheduledMessages => "scheduled_messages",
            Self::Recurring => "recurring",
            Self::Transactional => "transactional",
            Self::Init => "init",
            Self::Produces => "produces",
            Self::Filter => "filter",
            Self::Middleware => "middleware",
            Self::Options(name) => name,
        }
    }

    pub fn settings(self) -> impl Iterator<Item = Setting> {
        Setting::ALL.into_iter().filter(move |setting| Self::of(*setting) == self)
    }

    /// An example of the whole attribute.
    pub fn usage(self) -> String {
        let arguments = match self {
            Self::ConsumerGroup => "\"billing\"".to_owned(),
            Self::SubscriptionGroup => "\"urgent\"".to_owned(),
            Self::Cluster => "\"analytics\"".to_owned(),
            Self::Kafka => "\"session.timeout.ms\" = 10000".to_owned(),
            Self::Multiplexing => "max = 4, min = 1".to_owned(),
            Self::Topic => "\"orders\"".to_owned(),
            Self::ScheduledMessages => "\"schedules\"".to_owned(),
            Self::Recurring => {
                r#""nightly-report", cron = "0 3 * * *", zone = "Europe/Warsaw""#.to_owned()
            }
            Self::Transactional => return "#[transactional]".to_owned(),
            Self::Init => "|state| Charge::new(state)".to_owned(),
            Self::Produces => "Invoices, Refunds".to_owned(),
            Self::Filter => "SkipTests, Deduplicate".to_owned(),
            Self::Middleware => "Trace, Measure".to_owned(),
            Self::Options(_) => {
                let examples = self.settings().map(|setting| match setting.key() {
                    Some(key) if setting != Setting::DeadLetterTopic => {
                        format!("{key} = {}", setting.example())
                    }
                    _ => setting.example().to_owned(),
                });
                examples.collect::<Vec<_>>().join(", ")
            }
        };
        format!("#[{}({arguments})]", self.name())
    }

    pub fn makes_a_route(self) -> bool {
        matches!(self, Self::Topic | Self::ScheduledMessages | Self::Recurring)
    }

    pub fn fits(self, host: ItemKind) -> bool {
        match self {
            Self::ConsumerGroup
            | Self::SubscriptionGroup
            | Self::Cluster
            | Self::Kafka
            | Self::Multiplexing => host == ItemKind::Module,
            Self::Topic
            | Self::ScheduledMessages
            | Self::Recurring
            | Self::Init
            | Self::Produces => host == ItemKind::Type,
            // What it cannot go with is checked route by route.
            _ if self == Self::of(Setting::RetryLater) => host == ItemKind::Type,
            Self::Filter | Self::Middleware | Self::Transactional | Self::Options(_) => true,
        }
    }

    pub fn misplaced(self) -> Problem {
        let home = match self {
            Self::ConsumerGroup | Self::SubscriptionGroup => "an inline module around the routes",
            Self::Kafka | Self::Multiplexing => {
                "the module of a consumer group or a subscription group"
            }
            Self::Cluster => "the module that has the `#[consumer_group]`",
            Self::Topic => "a consumer struct, or a type alias of one",
            Self::ScheduledMessages => "a unit struct, such as `struct Schedules;`",
            Self::Recurring => "a task's struct, or a type alias of one",
            _ if self.fits(ItemKind::Module) => {
                "the struct or type alias that has the `#[topic]`, or to a module"
            }
            _ => "the struct or type alias that has the `#[topic]`",
        };
        let message = format!("`#[{}]` cannot stand here", self.name());
        Problem::new(message, format!("move it to {home}"))
    }
}

/// Whether the last segment of the attribute's path is `name`.
pub fn ends_in(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == name)
}

/// Whether a module is a table of its own, whose attributes are for its own macro to read.
pub fn is_table(module: &ItemMod) -> bool {
    module.attrs.iter().any(|attribute| ends_in(attribute, "routes"))
}

/// One of our attributes inside a `#[cfg_attr]`.
pub fn under_cfg_attr(attribute: &Attribute) -> Option<Ident> {
    let Meta::List(list) = &attribute.meta else { return None };
    let tokens: Vec<_> = list.tokens.clone().into_iter().collect();
    let found = tokens.windows(2).find_map(|pair| match pair {
        [TokenTree::Punct(comma), TokenTree::Ident(ident)] if comma.as_char() == ',' => {
            Attr::exact(ident).map(|_| ident.clone())
        }
        _ => None,
    });
    found.filter(|_| list.path.is_ident("cfg_attr"))
}

/// Removes our attributes wherever it finds them, and hands each to a function.
struct Remover<F>(F);

impl<F: FnMut(Attr, &Attribute)> VisitMut for Remover<F> {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.retain(|attribute| {
            let attr = attribute.path().get_ident().and_then(Attr::exact);
            attr.inspect(|attr| self.0(*attr, attribute)).is_none()
        });
    }

    fn visit_item_mod_mut(&mut self, module: &mut ItemMod) {
        if !is_table(module) {
            visit_mut::visit_item_mod_mut(self, module);
        }
    }
}

/// Reports and removes our attributes in an item of a table that can have none. Gives whether one
/// of them would have made it a route.
pub fn misplaced_attributes(item: &mut Item, diagnostics: &mut Diagnostics) -> bool {
    let mut had_topic = false;
    Remover(|attr: Attr, attribute: &Attribute| {
        had_topic |= attr.makes_a_route();
        diagnostics.report(attribute.path(), attr.misplaced());
    })
    .visit_item_mut(item);
    had_topic
}

fn outside_table(name: &str) -> Problem {
    let hint = if name == Attr::ConsumerGroup.name() {
        "write `#[karafka::routes]` above it, or on an inline module around it"
    } else if name == Attr::ScheduledMessages.name() || name == Attr::Recurring.name() {
        "move the struct into that module"
    } else {
        "move the item into that module, or route it from there: \
         `#[topic(\"orders\")] type Orders = path::to::TheConsumer;`"
    };
    Problem::new(format!("`#[{name}]` works only inside a `#[karafka::routes]` module"), hint)
}

/// Reports and removes the route attributes of a consumer that stands in no table.
pub fn stray_attributes(item: &mut Item, diagnostics: &mut Diagnostics) {
    let Item::Struct(item) = item else { return };
    let mut first = None;
    Remover(|attr: Attr, attribute: &Attribute| {
        first.get_or_insert_with(|| (attr, attribute.path().clone()));
    })
    .visit_attributes_mut(&mut item.attrs);
    if let Some((attr, path)) = first {
        diagnostics.report(path, outside_table(attr.name()));
    }
}

/// Reports the attribute being expanded, and removes the others, which share its mistake.
pub fn stray_item(attribute: &str, item: &mut Item, diagnostics: &mut Diagnostics) {
    diagnostics.report(Ident::new(attribute, Span::call_site()), outside_table(attribute));
    match item {
        // The attribute only stands above `#[karafka::routes]` instead of below it. The table gets
        // a group, or else each of its routes would be reported too.
        Item::Mod(module) if is_table(module) => {
            module.attrs.push(syn::parse_quote!(#[consumer_group("misplaced")]));
        }
        _ => Remover(|_, _: &Attribute| {}).visit_item_mut(item),
    }
}
