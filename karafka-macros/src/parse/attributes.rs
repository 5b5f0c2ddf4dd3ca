//! Takes our attributes off one module, struct or alias, and reads them.

use karafka_rules::{
    Pattern, Problem, check_cluster_name, check_group_id, check_subscription_name, pattern,
};
use proc_macro2::TokenStream;
use syn::{Attribute, Expr, Ident, LitStr, Meta};

use super::arguments::{self, Named, Pair};
use super::vocabulary::{self, AttrKind, ItemKind};
use super::{options, values};
use crate::ast::{Multiplexing, PerRoute, Property, RouteOption, Scoped, Topic};
use crate::diagnostics::Diagnostics;

pub const PATTERN: &str = "pattern";

/// An attribute that is present. Its value is `None` after an error.
pub struct Written<T> {
    pub name: Ident,
    pub value: Option<T>,
}

#[derive(Default)]
pub struct Attributes {
    pub cfg: Vec<TokenStream>,
    pub consumer_group: Option<Written<LitStr>>,
    pub subscription_group: Option<Written<LitStr>>,
    pub cluster: Option<Written<LitStr>>,
    pub topic: Option<Written<Topic>>,
    /// Whether `topic` is the text of a pattern.
    pub is_pattern: bool,
    pub scheduled_messages: Option<Written<Topic>>,
    pub init: Option<Written<Expr>>,
    pub options: Vec<RouteOption>,
    pub per_route: PerRoute,
    pub properties: Vec<Property>,
    pub multiplexing: Option<Multiplexing>,
    /// Those of our attributes that may stand here.
    pub names: Vec<(AttrKind, Ident)>,
    /// Those that may not, or that stand inside a `cfg_attr`.
    pub refused: Vec<AttrKind>,
}

impl Attributes {
    pub fn take(from: &mut Vec<Attribute>, host: ItemKind, diagnostics: &mut Diagnostics) -> Self {
        let mut taken = Self::default();
        from.retain(|attribute| !taken.claim(attribute, host, diagnostics));
        taken
    }

    /// Whether an attribute that makes a route has been refused.
    pub fn lost_its_topic(&self) -> bool {
        self.refused.iter().any(|word| word.makes_a_route())
    }

    /// Reads the attribute, and gives whether it is ours to remove.
    fn claim(
        &mut self,
        attribute: &Attribute,
        host: ItemKind,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        if let Meta::List(list) = &attribute.meta
            && list.path.is_ident("cfg")
        {
            self.cfg.push(without_trailing_comma(&list.tokens));
            return false;
        }
        if let Some(name) = vocabulary::under_cfg_attr(attribute) {
            let hint = "write the item twice, each time under its own `#[cfg(..)]`";
            diagnostics.error(&name, format!("`{name}` cannot stand inside `cfg_attr`"), hint);
            self.refused.extend(AttrKind::exact(&name));
            return true;
        }
        let Some(name) = attribute.path().get_ident() else {
            return false;
        };
        let Some(word) = AttrKind::nearest(name) else {
            return false;
        };
        if name != word.name() {
            let hint = format!("did you mean `{}`?", word.name());
            diagnostics.error(name, format!("unknown attribute `{name}`"), hint);
        }
        if !word.fits(host) {
            diagnostics.report(name, word.misplaced());
            self.refused.push(word);
        } else if self.names.iter().any(|(other, _)| *other == word) {
            diagnostics.report(name, repeated(word));
        } else {
            self.names.push((word, name.clone()));
            self.read(word, name.clone(), attribute, diagnostics);
        }
        true
    }

    fn read(
        &mut self,
        word: AttrKind,
        name: Ident,
        attribute: &Attribute,
        diagnostics: &mut Diagnostics,
    ) {
        match word {
            AttrKind::ConsumerGroup => {
                let value = group_name(word, attribute, check_group_id, diagnostics);
                self.consumer_group = Some(Written { name, value });
            }
            AttrKind::SubscriptionGroup => {
                let value = group_name(word, attribute, check_subscription_name, diagnostics);
                self.subscription_group = Some(Written { name, value });
            }
            AttrKind::Cluster => {
                let value = group_name(word, attribute, check_cluster_name, diagnostics);
                self.cluster = Some(Written { name, value });
            }
            AttrKind::Topic if let Some(tokens) = keyed_arguments(attribute) => {
                self.is_pattern = true;
                self.topic = Some(Written { name, value: pattern(tokens, diagnostics) });
            }
            AttrKind::ScheduledMessages
                if let Some(tokens) = keyed_arguments(attribute)
                    && tokens.to_string().starts_with(PATTERN) =>
            {
                diagnostics.report(tokens, pattern::with_scheduler());
                self.scheduled_messages = Some(Written { name, value: None });
            }
            AttrKind::Topic => {
                let value = topic(word, "orders", attribute, diagnostics);
                self.topic = Some(Written { name, value });
            }
            AttrKind::ScheduledMessages => {
                let value = topic(word, "schedules", attribute, diagnostics);
                self.scheduled_messages = Some(Written { name, value });
            }
            AttrKind::Transactional => {
                arguments::none(attribute, &word.usage(), diagnostics);
                self.per_route.transactional = Some(Scoped::here(name));
            }
            AttrKind::Init => {
                let value = arguments::single(attribute, &word.usage(), diagnostics);
                self.init = Some(Written { name, value });
            }
            AttrKind::Kafka => self.properties = properties(attribute, diagnostics),
            AttrKind::Multiplexing => {
                let options = options::multiplexing(attribute, diagnostics);
                self.multiplexing = Some(Multiplexing { name, options });
            }
            AttrKind::Filter => {
                self.per_route.filters = options::types(word, "Filter", attribute, diagnostics);
            }
            AttrKind::Middleware => {
                let types = options::types(word, "Middleware", attribute, diagnostics);
                self.per_route.middleware = types;
            }
            AttrKind::Options(_) => {
                let options = options::read(word, attribute, &mut self.per_route, diagnostics);
                self.options.extend(options);
            }
        }
    }
}

/// The predicate will be put in a list such as `all(..)`.
fn without_trailing_comma(predicate: &TokenStream) -> TokenStream {
    let tokens = predicate.clone().into_iter();
    tokens.take_while(|token| token.to_string() != ",").collect()
}

fn repeated(word: AttrKind) -> Problem {
    let hint = match word {
        AttrKind::Topic => {
            "give the other topic an alias: `#[topic(\"other\")] type Other = TheConsumer;`"
        }
        AttrKind::ScheduledMessages => "give the other topic a unit struct of its own",
        AttrKind::Kafka => "put all the properties into one attribute",
        AttrKind::Filter => "put all the filters into one attribute, in their order",
        AttrKind::Middleware => "put all the types into one attribute, outermost first",
        AttrKind::Multiplexing => "put all the options into one attribute",
        _ if word.settings().count() > 1 => "put all the options into one attribute",
        _ => "keep one of them",
    };
    Problem::new(format!("`#[{}]` is written twice", word.name()), hint)
}

fn group_name(
    word: AttrKind,
    attribute: &Attribute,
    check: fn(&str) -> Result<(), Problem>,
    diagnostics: &mut Diagnostics,
) -> Option<LitStr> {
    let value = arguments::single(attribute, &word.usage(), diagnostics)?;
    let verdict = match values::string(&value) {
        Some(name) => check(&name.value()).map(|()| name.clone()),
        None => Err(Problem::new(
            format!("`{}` takes a name in quotes", word.name()),
            format!("write, for example, `{}`", word.usage()),
        )),
    };
    diagnostics.accept(value, verdict)
}

fn topic(
    word: AttrKind,
    example: &str,
    attribute: &Attribute,
    diagnostics: &mut Diagnostics,
) -> Option<Topic> {
    let value = arguments::single(attribute, &word.usage(), diagnostics)?;
    let verdict =
        values::topic(word.name(), &format!("{example:?}"), &example.to_uppercase(), &value);
    diagnostics.accept(value, verdict)
}

/// The arguments of an attribute, if they begin with `key =`.
fn keyed_arguments(attribute: &Attribute) -> Option<TokenStream> {
    let tokens = &attribute.meta.require_list().ok()?.tokens;
    let second = tokens.clone().into_iter().nth(1)?;
    (second.to_string() == "=").then(|| tokens.clone())
}

fn pattern(tokens: TokenStream, diagnostics: &mut Diagnostics) -> Option<Topic> {
    let usage = r#"#[topic(pattern = "orders\\..+")]"#;
    let mut named = Named::parse(tokens, AttrKind::Topic.name(), &[PATTERN], usage, diagnostics);
    let value = arguments::ungroup(named.take(PATTERN)?.1);
    let verdict = match (values::string(&value), &value) {
        (Some(text), _) => Pattern::new(&text.value()).map(|_| Topic::Literal(text.clone())),
        (None, Expr::Path(_) | Expr::Macro(_)) => Ok(Topic::Const(Box::new(value.clone()))),
        (None, _) => Err(Problem::new(
            "`pattern` takes an expression in quotes, or a `const` of type `&str`",
            format!("write, for example, `{usage}`"),
        )),
    };
    diagnostics.accept(value, verdict)
}

fn properties(attribute: &Attribute, diagnostics: &mut Diagnostics) -> Vec<Property> {
    let usage = AttrKind::Kafka.usage();
    let tokens = arguments::of(attribute, &usage, diagnostics).unwrap_or_default();
    let mut read = |pair: Result<Pair<LitStr, Expr>, TokenStream>| {
        let malformed = "`kafka` takes `\"property\" = value`, with the name in quotes";
        let Pair { key: name, value: written } = pair
            .map_err(|at| {
                diagnostics.error(at, malformed, format!("write, for example, `{usage}`"))
            })
            .ok()?;
        let known = karafka_rules::Property::settable_on_group(&name.value());
        let known = diagnostics.accept(&name, known)?;
        let value = diagnostics.accept(&written, values::property(&written))?;
        diagnostics.accept(&written, known.check_value(&name.value(), &value));
        Some(Property { name, value })
    };
    arguments::pairs(tokens).into_iter().filter_map(&mut read).collect()
}
