//! Takes our attributes off one module, struct or alias, and reads them.

use karafka_rules::{
    Pattern, Problem, check_cluster_name, check_group_id, check_subscription_name, pattern,
};
use proc_macro2::TokenStream;
use syn::{Attribute, Expr, ExprPath, Ident, LitStr, Meta, Type, parse_quote};

use super::arguments::{self, Named, Pair};
use super::vocabulary::{self, Attr, ItemKind};
use super::{options, recurring, values};
use crate::ast::{Multiplexing, PerRoute, Property, RouteOption, Scoped, Topic};
use crate::diagnostics::Diagnostics;

pub const PATTERN: &str = "pattern";
pub const CONTRACT: &str = "contract";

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
    pub contract: Option<Type>,
    pub produces: Vec<Type>,
    pub scheduled_messages: Option<Written<Topic>>,
    /// With the task's name.
    pub recurring: Option<Written<Topic>>,
    pub init: Option<Written<Expr>>,
    pub options: Vec<RouteOption>,
    pub per_route: PerRoute,
    pub properties: Vec<Property>,
    pub multiplexing: Option<Multiplexing>,
    /// Those of our attributes that may stand here.
    pub names: Vec<(Attr, Ident)>,
    /// Those that may not, or that stand inside a `cfg_attr`.
    pub refused: Vec<Attr>,
}

impl Attributes {
    pub fn take(from: &mut Vec<Attribute>, host: ItemKind, diagnostics: &mut Diagnostics) -> Self {
        let mut taken = Self::default();
        from.retain(|attribute| !taken.claim(attribute, host, diagnostics));
        taken
    }

    /// Whether an attribute that makes a route has been refused.
    pub fn lost_its_topic(&self) -> bool {
        self.refused.iter().any(|attr| attr.makes_a_route())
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
            self.refused.extend(Attr::exact(&name));
            return true;
        }
        let Some(name) = attribute.path().get_ident() else { return false };
        let Some(attr) = Attr::nearest(name) else { return false };
        if name != attr.name() {
            let hint = format!("did you mean `{}`?", attr.name());
            diagnostics.error(name, format!("unknown attribute `{name}`"), hint);
        }
        if !attr.fits(host) {
            diagnostics.report(name, attr.misplaced());
            self.refused.push(attr);
        } else if self.names.iter().any(|(other, _)| *other == attr) {
            diagnostics.report(name, repeated(attr));
        } else {
            self.names.push((attr, name.clone()));
            self.read(attr, name.clone(), attribute, diagnostics);
        }
        true
    }

    fn read(
        &mut self,
        attr: Attr,
        name: Ident,
        attribute: &Attribute,
        diagnostics: &mut Diagnostics,
    ) {
        match attr {
            Attr::ConsumerGroup => {
                let value = group_name(attr, attribute, check_group_id, diagnostics);
                self.consumer_group = Some(Written { name, value });
            }
            Attr::SubscriptionGroup => {
                let value = group_name(attr, attribute, check_subscription_name, diagnostics);
                self.subscription_group = Some(Written { name, value });
            }
            Attr::Cluster => {
                let value = group_name(attr, attribute, check_cluster_name, diagnostics);
                self.cluster = Some(Written { name, value });
            }
            Attr::Topic if let Some(tokens) = keyed_arguments(attribute) => {
                let value = self.keyed_topic(tokens, diagnostics);
                self.topic = Some(Written { name, value });
            }
            Attr::ScheduledMessages
                if let Some(tokens) = keyed_arguments(attribute)
                    && tokens.to_string().starts_with(PATTERN) =>
            {
                diagnostics.report(tokens, pattern::with_scheduler());
                self.scheduled_messages = Some(Written { name, value: None });
            }
            Attr::Topic => {
                let value = topic(attr, "orders", attribute, diagnostics);
                self.topic = Some(Written { name, value });
            }
            Attr::ScheduledMessages => {
                let value = topic(attr, "schedules", attribute, diagnostics);
                self.scheduled_messages = Some(Written { name, value });
            }
            Attr::Recurring => {
                let (value, options) = recurring::read(attribute, diagnostics);
                self.recurring = Some(Written { name, value });
                self.options.extend(options);
            }
            Attr::Transactional => {
                arguments::none(attribute, &attr.usage(), diagnostics);
                self.per_route.transactional = Some(Scoped::here(name));
            }
            Attr::Init => {
                let value = arguments::single(attribute, &attr.usage(), diagnostics);
                self.init = Some(Written { name, value });
            }
            Attr::Kafka => self.properties = properties(attribute, diagnostics),
            Attr::Multiplexing => {
                let options = options::multiplexing(attribute, diagnostics);
                self.multiplexing = Some(Multiplexing { name, options });
            }
            Attr::Filter => {
                self.per_route.filters = options::types(attr, "Filter", attribute, diagnostics);
            }
            Attr::Produces => {
                let types = options::types(attr, "Contract", attribute, diagnostics);
                self.produces = types.into_iter().map(|ty| ty.value).collect();
            }
            Attr::Middleware => {
                let types = options::types(attr, "Middleware", attribute, diagnostics);
                self.per_route.middleware = types;
            }
            Attr::Options(_) => {
                let options = options::read(attr, attribute, &mut self.per_route, diagnostics);
                self.options.extend(options);
            }
        }
    }

    /// Reads `pattern = ..` or `contract = ..`.
    fn keyed_topic(&mut self, tokens: TokenStream, diagnostics: &mut Diagnostics) -> Option<Topic> {
        let keys = &[PATTERN, CONTRACT];
        let mut named =
            Named::<Expr>::parse(tokens, Attr::Topic.name(), keys, PATTERN_USAGE, diagnostics);
        match (named.take(CONTRACT), named.take(PATTERN)) {
            (Some(_), Some((key, _))) => {
                let hint =
                    "keep one; a pattern's consumer can have `#[karafka::consumer(contract = ..)]`";
                diagnostics.error(key, "a contract names its topic, so it takes no pattern", hint);
                None
            }
            (Some((_, value)), None) => {
                let Expr::Path(ExprPath { qself: None, path, .. }) =
                    arguments::ungroup(value.clone())
                else {
                    let hint = "write, for example, `#[topic(contract = Orders)]`";
                    diagnostics.error(
                        value,
                        "`contract` takes the name of a contract's struct",
                        hint,
                    );
                    return None;
                };
                self.contract = Some(parse_quote!(#path));
                Some(Topic::of_contract(&path))
            }
            (None, value) => {
                self.is_pattern = true;
                pattern(arguments::ungroup(value?.1), diagnostics)
            }
        }
    }
}

/// The predicate will be put in a list such as `all(..)`.
fn without_trailing_comma(predicate: &TokenStream) -> TokenStream {
    let tokens = predicate.clone().into_iter();
    tokens.take_while(|token| token.to_string() != ",").collect()
}

fn repeated(attr: Attr) -> Problem {
    let hint = match attr {
        Attr::Topic => {
            "give the other topic an alias: `#[topic(\"other\")] type Other = TheConsumer;`"
        }
        Attr::ScheduledMessages => "give the other topic a unit struct of its own",
        Attr::Recurring => {
            "give the other times an alias: `#[recurring(..)] type Other = TheTask;`"
        }
        Attr::Produces => "put all the contracts into one attribute",
        Attr::Kafka => "put all the properties into one attribute",
        Attr::Filter => "put all the filters into one attribute, in their order",
        Attr::Middleware => "put all the types into one attribute, outermost first",
        Attr::Multiplexing => "put all the options into one attribute",
        _ if attr.settings().count() > 1 => "put all the options into one attribute",
        _ => "keep one of them",
    };
    Problem::new(format!("`#[{}]` is written twice", attr.name()), hint)
}

fn group_name(
    attr: Attr,
    attribute: &Attribute,
    check: fn(&str) -> Result<(), Problem>,
    diagnostics: &mut Diagnostics,
) -> Option<LitStr> {
    let value = arguments::single(attribute, &attr.usage(), diagnostics)?;
    let verdict = match values::string(&value) {
        Some(name) => check(&name.value()).map(|()| name.clone()),
        None => Err(Problem::new(
            format!("`{}` takes a name in quotes", attr.name()),
            format!("write, for example, `{}`", attr.usage()),
        )),
    };
    diagnostics.accept(value, verdict)
}

fn topic(
    attr: Attr,
    example: &str,
    attribute: &Attribute,
    diagnostics: &mut Diagnostics,
) -> Option<Topic> {
    let value = arguments::single(attribute, &attr.usage(), diagnostics)?;
    let verdict =
        values::topic(attr.name(), &format!("{example:?}"), &example.to_uppercase(), &value);
    diagnostics.accept(value, verdict)
}

/// The arguments of an attribute, if they begin with `key =`.
fn keyed_arguments(attribute: &Attribute) -> Option<TokenStream> {
    let tokens = &attribute.meta.require_list().ok()?.tokens;
    let second = tokens.clone().into_iter().nth(1)?;
    (second.to_string() == "=").then(|| tokens.clone())
}

const PATTERN_USAGE: &str = r#"#[topic(pattern = "orders\\..+")]"#;

fn pattern(value: Expr, diagnostics: &mut Diagnostics) -> Option<Topic> {
    let verdict = match (values::string(&value), &value) {
        (Some(text), _) => Pattern::new(&text.value()).map(|_| Topic::Literal(text.clone())),
        (None, Expr::Path(_) | Expr::Macro(_)) => Ok(Topic::Const(Box::new(value.clone()))),
        (None, _) => Err(Problem::new(
            "`pattern` takes an expression in quotes, or a `const` of type `&str`",
            format!("write, for example, `{PATTERN_USAGE}`"),
        )),
    };
    diagnostics.accept(value, verdict)
}

fn properties(attribute: &Attribute, diagnostics: &mut Diagnostics) -> Vec<Property> {
    let usage = Attr::Kafka.usage();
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
