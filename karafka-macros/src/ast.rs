//! What the macros have read, with the tokens that errors and generated code point at.

use std::time::Duration;

use karafka_rules::{Setting, Value};
use proc_macro2::TokenStream;
use syn::{Expr, Ident, LitStr, Member, Type};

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

pub enum Child {
    /// With its position among the items of its parent.
    Module(usize, Box<Module>),
    Route(Box<Route>),
}

/// A consumer group or a subscription group.
pub struct Group {
    /// `None` after an error.
    pub name: Option<LitStr>,
    pub defaults: Vec<RouteOption>,
    pub properties: Vec<Property>,
}

pub struct Route {
    /// Unique in its table.
    pub number: usize,
    /// The struct or alias.
    pub consumer: Ident,
    pub cfg: Vec<TokenStream>,
    /// `None` after an error.
    pub topic: Option<Topic>,
    pub init: Option<Expr>,
    pub options: Vec<RouteOption>,
    /// False after an error that leaves no type to name, or no way to build it.
    pub is_buildable: bool,
}

pub enum Topic {
    Literal(LitStr),
    /// Only the compiler knows its value.
    Const(Box<Expr>),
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
    pub payload: Decoded,
    pub key: Decoded,
    pub manual_marking: bool,
    pub tick: Option<Duration>,
}

/// A payload or a key.
#[derive(Default)]
pub struct Decoded {
    pub ty: Option<Type>,
    pub format: Option<Type>,
}

/// A field of a consumer or a component.
pub struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    pub is_from_state: bool,
}
