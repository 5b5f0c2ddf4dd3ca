//! Reads `#[karafka::consumer]` and `#[karafka::component]`.

use karafka_rules::{Problem, Value, ValueKind, did_you_mean};
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Expr, Ident, Item, Lit, Path, Token, Type, parse_quote};

use super::arguments::Named;
use super::values;
use crate::ast::{Consumer, Decoded};
use crate::diagnostics::Diagnostics;

pub const KEYS: &[&str] = &[
    "contract",
    "payload",
    "key",
    "format",
    "key_format",
    "offset_metadata",
    "metadata_format",
    "marking",
    "tick",
];

/// The value of an argument, before its key says which it should be.
pub(super) enum Argument {
    Literal(Lit),
    List(syn::ExprArray),
    /// A single word reads as a type too.
    Type(Box<Type>),
}

impl Parse for Argument {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        if input.peek(Lit) {
            input.parse().map(Self::Literal)
        } else if input.fork().parse::<Type>().is_err() && input.peek(syn::token::Bracket) {
            input.parse().map(Self::List)
        } else {
            input.parse().map(Self::Type)
        }
    }
}

impl ToTokens for Argument {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Literal(literal) => literal.to_tokens(tokens),
            Self::List(list) => list.to_tokens(tokens),
            Self::Type(ty) => ty.to_tokens(tokens),
        }
    }
}

pub fn consumer_arguments(arguments: TokenStream, diagnostics: &mut Diagnostics) -> Consumer {
    let usage = "#[karafka::consumer(payload = Order, tick = \"5s\")]";
    let mut named = Named::parse(arguments, "consumer", KEYS, usage, diagnostics);
    let contract = take_type(&mut named, "contract", diagnostics);
    for key in ["payload", "key", "format", "key_format"].iter().filter(|_| contract.is_some()) {
        if let Some((ident, _)) = named.take(key) {
            let message = format!("`{key}` comes from the contract");
            diagnostics.error(
                ident,
                message,
                format!("remove `{key}`, or spell all types out in place of `contract`"),
            );
        }
    }
    let mut consumer = Consumer {
        contract: contract.and_then(|(_, ty)| ty),
        payload: decoded(&mut named, "payload", "format", diagnostics),
        key: decoded(&mut named, "key", "key_format", diagnostics),
        offset_metadata: Decoded {
            ty: take_type(&mut named, "offset_metadata", diagnostics).and_then(|(_, ty)| ty),
            format: take_type(&mut named, "metadata_format", diagnostics).and_then(|(_, ty)| ty),
        },
        ..Consumer::default()
    };
    consumer.payload.ty = consumer.payload.ty.or_else(|| named.stray_type());
    if let Some((_, marking)) = named.take("marking") {
        consumer.manual_marking = diagnostics.accept(&marking, is_manual(&marking)) == Some(true);
    }
    if let Some((_, tick)) = named.take("tick") {
        let written = match &tick {
            Argument::Literal(literal) => parse_quote!(#literal),
            other => Expr::Verbatim(other.to_token_stream()),
        };
        let period = values::of_kind(ValueKind::PERIOD, "tick", "\"5s\"", &written);
        if let Some(Value::Duration(period)) = diagnostics.accept(&tick, period) {
            consumer.tick = Some(period);
        }
    }
    consumer
}

pub(super) fn decoded(
    named: &mut Named<Argument>,
    type_key: &str,
    format_key: &str,
    diagnostics: &mut Diagnostics,
) -> Decoded {
    let ty = take_type(named, type_key, diagnostics);
    let format = take_type(named, format_key, diagnostics);
    if let (None, Some((ident, _)), false) = (&ty, &format, named.is_garbled) {
        let message = format!("`{format_key}` has nothing to decode");
        diagnostics.error(ident, message, format!("add `{type_key} = YourType`"));
    }
    Decoded { ty: ty.and_then(|(_, ty)| ty), format: format.and_then(|(_, format)| format) }
}

/// The key, if it is written, and its type unless that is unreadable.
fn take_type(
    named: &mut Named<Argument>,
    key: &str,
    diagnostics: &mut Diagnostics,
) -> Option<(Ident, Option<Type>)> {
    let (ident, value) = named.take(key)?;
    let ty = match value {
        Argument::Type(ty) => Some(*ty),
        other => {
            let message = format!("`{key}` takes a type");
            diagnostics.error(&other, message, "write the type's name without quotes");
            match other {
                Argument::Literal(Lit::Str(quoted)) => quoted.parse().ok(),
                _ => None,
            }
        }
    };
    Some((ident, ty))
}

fn is_manual(marking: &Argument) -> Result<bool, Problem> {
    match marking.to_token_stream().to_string().as_str() {
        "manual" => Ok(true),
        "automatic" => Ok(false),
        other => Err(Problem::new(
            "`marking` takes `manual` or `automatic`, without quotes",
            did_you_mean(other.trim_matches('"'), &["manual", "automatic"]),
        )),
    }
}

pub fn require_struct(item: &Item, attribute: &str, diagnostics: &mut Diagnostics) {
    let hint = match item {
        Item::Struct(_) => return,
        Item::Type(_) => "move it to the struct that this alias names",
        Item::Impl(_) => "move it to the struct that this `impl` is for",
        _ => "declare a struct, and write the attribute on that",
    };
    let message = format!("`#[karafka::{attribute}]` belongs on a struct");
    diagnostics.error(Ident::new(attribute, Span::call_site()), message, hint);
}

pub fn component(arguments: TokenStream, item: &mut Item, diagnostics: &mut Diagnostics) {
    if !arguments.is_empty() {
        let hint = "write `#[karafka::component]`, and `#[state]` on the fields that need it";
        diagnostics.error(arguments, "`component` takes no arguments", hint);
    }
    require_struct(item, "component", diagnostics);
    let Item::Struct(item) = item else { return };
    for attribute in item.attrs.iter_mut().filter(|attribute| attribute.path().is_ident("derive")) {
        let Ok(derives) =
            attribute.parse_args_with(Punctuated::<Path, Token![,]>::parse_terminated)
        else {
            continue;
        };
        let (copying, others): (Vec<_>, Vec<_>) =
            derives.iter().partition(|path| path.is_ident("Clone") || path.is_ident("Copy"));
        if let Some(first) = copying.first() {
            diagnostics.error(
                first,
                "a component cannot be `Clone`",
                "remove it; or remove `#[karafka::component]`, and make this type a field of the state",
            );
            attribute.meta = parse_quote!(derive(#(#others),*));
        }
    }
}
