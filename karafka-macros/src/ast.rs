//! What the macros have read, with the tokens that errors and generated code point at.

use std::time::Duration;

use karafka_rules::{MultiplexingKey, Setting, Value};
use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, Ident, LitStr, Member, Type, parse_quote_spanned};

/// A module that holds a group or a route.
///
/// A module that is no group has handed its options and properties to the groups and routes in
/// it, so the tree has the same levels as the builder.
pub struct Module {
    pub ident: Ident,
    /// The predicates of its own `#[cfg]`s.
    pub cfg: Vec<TokenStream>,
    pub consumer_group: Option<Group>,
    pub subscription_group: Option<Group>,
    pub children: Vec<Child>,
}

impl Module {
    /// Whether a `const` or a `#[cfg]` leaves it to the compiler to see where dead letters go.
    pub fn has_unknown_topics(&self) -> bool {
        let is_const = |topic: Option<&Topic>| matches!(topic, Some(Topic::Const(_)));
        self.children.iter().any(|child| match child {
            Child::Module(_, inner) => !inner.cfg.is_empty() || inner.has_unknown_topics(),
            Child::Route(route) => {
                !route.cfg.is_empty()
                    || is_const(route.topic.as_ref())
                    || is_const(route.per_route.dead_letter_topic().map(|it| &it.value))
            }
        })
    }
}

pub enum Child {
    /// With its position among the items of its parent.
    Module(usize, Box<Module>),
    Route(Box<Route>),
}

/// A consumer group or a subscription group.
pub struct Group {
    /// `None` after an error.
    pub name: Option<LitStr>,
    /// Only a consumer group has one.
    pub cluster: Option<LitStr>,
    pub defaults: Vec<RouteOption>,
    pub properties: Vec<Property>,
    pub multiplexing: Option<Multiplexing>,
}

#[derive(Clone)]
pub struct Multiplexing {
    /// The attribute's name.
    pub name: Ident,
    pub options: Vec<MultiplexingOption>,
}

#[derive(Clone)]
pub struct MultiplexingOption {
    pub key: MultiplexingKey,
    /// `None` after an error.
    pub value: Option<Value>,
    pub tokens: TokenStream,
}

pub struct Route {
    /// Unique in its table.
    pub number: usize,
    /// The struct or alias.
    pub consumer: Ident,
    pub cfg: Vec<TokenStream>,
    /// `None` after an error.
    pub topic: Option<Topic>,
    /// For a scheduler, `consumer` is only a marker.
    pub kind: karafka_rules::RouteKind,
    /// Whether `topic` is the text of a pattern.
    pub is_pattern: bool,
    /// With one, `topic` is that contract's.
    pub contract: Option<Type>,
    pub produces: Vec<Type>,
    pub init: Option<Expr>,
    pub options: Vec<RouteOption>,
    pub per_route: PerRoute,
    /// False after an error that leaves no type to name, or no way to build it.
    pub is_buildable: bool,
}

#[derive(Clone)]
pub enum Topic {
    Literal(LitStr),
    /// Only the compiler knows its value.
    Const(Box<Expr>),
}

impl Topic {
    /// What the compiler finds wrong with it is shown on the contract's name.
    pub fn of_contract(contract: &(impl ToTokens + Spanned)) -> Self {
        let topic =
            parse_quote_spanned!(contract.span()=> <#contract as ::karafka::Contract>::TOPIC);
        Self::Const(Box::new(topic))
    }
}

impl ToTokens for Topic {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Literal(name) => name.to_tokens(tokens),
            Self::Const(path) => path.to_tokens(tokens),
        }
    }
}

/// What a module hands to each route in it rather than to a group, since it has to be checked
/// against each route's types or topic.
#[derive(Clone, Default)]
pub struct PerRoute {
    /// The name of the nearest `#[virtual_partitions]`.
    pub lanes: Option<Scoped<Ident>>,
    /// The name of the nearest `#[transactional]`.
    pub transactional: Option<Scoped<Ident>>,
    /// `Some(None)` is `by = key`.
    pub by: Option<Option<Scoped<Expr>>>,
    pub dead_letters: Option<DeadLetters>,
    /// Outermost first.
    pub filters: Vec<Scoped<Type>>,
    /// Outermost first.
    pub middleware: Vec<Scoped<Type>>,
    /// The name of the nearest `#[declare]`.
    pub declare: Option<Scoped<Ident>>,
    /// Outermost first, so that of two with one name the later wins.
    pub topic_config: Vec<Property>,
}

#[derive(Clone)]
pub enum DeadLetters {
    To(Scoped<Topic>),
    Unreadable,
}

/// Code from an attribute, whose names mean what they do where it is written.
#[derive(Clone)]
pub struct Scoped<T> {
    pub value: T,
    /// How many modules above the route's that is.
    pub levels_up: usize,
}

impl<T> Scoped<T> {
    pub fn here(value: T) -> Self {
        Self { value, levels_up: 0 }
    }

    /// The code, if it is written on the route itself.
    pub fn own(&self) -> Option<&T> {
        (self.levels_up == 0).then_some(&self.value)
    }
}

impl PerRoute {
    pub fn add(&mut self, nearer: Self) {
        self.lanes = nearer.lanes.or(self.lanes.take());
        self.transactional = nearer.transactional.or(self.transactional.take());
        self.by = nearer.by.or(self.by.take());
        self.dead_letters = nearer.dead_letters.or(self.dead_letters.take());
        self.filters.extend(nearer.filters);
        self.middleware.extend(nearer.middleware);
        self.declare = nearer.declare.or(self.declare.take());
        self.topic_config.extend(nearer.topic_config);
    }

    pub fn enter_module(&mut self) {
        let names = [&mut self.lanes, &mut self.transactional, &mut self.declare];
        names.into_iter().flatten().for_each(|name| name.levels_up += 1);
        self.by.iter_mut().flatten().for_each(|by| by.levels_up += 1);
        self.filters.iter_mut().chain(&mut self.middleware).for_each(|ty| ty.levels_up += 1);
        if let Some(DeadLetters::To(topic)) = &mut self.dead_letters {
            topic.levels_up += 1;
        }
    }

    pub fn dead_letter_topic(&self) -> Option<&Scoped<Topic>> {
        match &self.dead_letters {
            Some(DeadLetters::To(topic)) => Some(topic),
            Some(DeadLetters::Unreadable) | None => None,
        }
    }
}

#[derive(Clone)]
pub struct RouteOption {
    pub setting: Setting,
    /// `None` after an error.
    pub value: Option<Value>,
    pub tokens: TokenStream,
}

#[derive(Clone)]
pub struct Property {
    pub name: LitStr,
    pub value: String,
}

/// The arguments of `#[karafka::consumer]`.
#[derive(Default)]
pub struct Consumer {
    pub contract: Option<Type>,
    pub payload: Decoded,
    pub key: Decoded,
    pub offset_metadata: Decoded,
    pub manual_marking: bool,
    pub tick: Option<Duration>,
}

/// A payload, a key or offset metadata.
#[derive(Default)]
pub struct Decoded {
    pub ty: Option<Type>,
    pub format: Option<Type>,
}

/// A `#[karafka::contract]` and its struct.
pub struct Contract {
    pub ident: Ident,
    pub description: String,
    /// `None` after an error.
    pub topic: Option<Topic>,
    pub payload: ContractPart,
    pub key: ContractPart,
    pub declare: Option<(Vec<RouteOption>, Vec<Property>)>,
}

/// A contract's keys, or its payloads.
pub struct ContractPart {
    pub decoded: Decoded,
    /// The path as it is written, with what was read there unless that failed.
    pub schema: Option<(LitStr, Option<crate::schema::Schema>)>,
    /// The value of `subject` as it is written, and its variant of `SubjectStrategy`.
    pub strategy: Option<(TokenStream, &'static str)>,
    /// Set if a mistake has been reported that may hide a schema.
    pub is_garbled: bool,
}

/// A field of a consumer or a component.
pub struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    pub source: FieldSource,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldSource {
    Default,
    State,
    Lookup,
}
