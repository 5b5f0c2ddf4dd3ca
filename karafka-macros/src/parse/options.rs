//! Reads the attributes that set a route's options, or a group's multiplexing.

use karafka_rules::{MultiplexingKey, Problem, Setting, Value, ValueKind};
use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, Meta, Token, Type};

use super::arguments::{self, Named};
use super::vocabulary::Attr;
use super::{declare, values};
use crate::ast::{DeadLetters, MultiplexingOption, PerRoute, RouteOption, Scoped};
use crate::diagnostics::Diagnostics;

pub const BY: &str = "by";

pub fn read(
    attr: Attr,
    attribute: &Attribute,
    per_route: &mut PerRoute,
    diagnostics: &mut Diagnostics,
) -> Vec<RouteOption> {
    if attr == Attr::of(Setting::MaxLanes) {
        return virtual_partitions(attr, attribute, per_route, diagnostics);
    }
    if attr == Attr::of(Setting::DeadLetterTopic) {
        return dead_letter_queue(attr, attribute, per_route, diagnostics);
    }
    if attr == Attr::of(Setting::RetryLater) {
        return vec![retry_later(attr, attribute, diagnostics)];
    }
    if attr == Attr::of(Setting::Partitions) {
        per_route.declare = attribute.path().get_ident().cloned().map(Scoped::here);
        let tokens = optional_arguments(attr, attribute, diagnostics);
        let rest = declare::take_config(tokens, &mut per_route.topic_config, diagnostics);
        let KeyValues { options, extra, .. } =
            keyed(attr, rest, Some(declare::CONFIG), diagnostics);
        if let Some(value) = extra {
            diagnostics.report(value, declare::malformed_config());
        }
        return options;
    }
    if let Some(setting) = attr.settings().find(|setting| setting.key().is_none()) {
        let written = arguments::single(attribute, &attr.usage(), diagnostics);
        return vec![option(setting, written, diagnostics)];
    }
    let tokens = arguments::of(attribute, &attr.usage(), diagnostics).unwrap_or_default();
    keyed(attr, tokens, None, diagnostics).options
}

/// The list of an attribute whose types must have the trait `bound`.
pub fn types(
    attr: Attr,
    bound: &str,
    attribute: &Attribute,
    diagnostics: &mut Diagnostics,
) -> Vec<Scoped<Type>> {
    let (name, usage) = (attr.name(), attr.usage());
    let tokens = arguments::of(attribute, &usage, diagnostics).unwrap_or_default();
    let types = Punctuated::<Type, Token![,]>::parse_terminated.parse2(tokens.clone());
    let types = types.map_err(|_| {
        let hint = format!("write, for example, `{usage}`");
        let message = format!("`{name}` takes types that implement `{bound}`, with commas between");
        Problem::new(message, hint)
    });
    diagnostics.accept(tokens, types).into_iter().flatten().map(Scoped::here).collect()
}

pub fn multiplexing(
    attribute: &Attribute,
    diagnostics: &mut Diagnostics,
) -> Vec<MultiplexingOption> {
    let (name, usage) = (Attr::Multiplexing.name(), Attr::Multiplexing.usage());
    let tokens = arguments::of(attribute, &usage, diagnostics).unwrap_or_default();
    let keys = MultiplexingKey::ALL.map(MultiplexingKey::key);
    let mut named = Named::<Expr>::parse(tokens, name, &keys, &usage, diagnostics);
    let options = MultiplexingKey::ALL.into_iter().filter_map(|key| {
        let written = named.take(key.key()).map(|(_, value)| value);
        let value = written.as_ref().and_then(|written| {
            let value = values::of_kind(key.kind(), key.name(), key.example(), written);
            diagnostics.accept(written, value)
        });
        (written.is_some() || named.is_garbled).then(|| MultiplexingOption {
            key,
            value,
            tokens: written.into_token_stream(),
        })
    });
    options.collect()
}

fn virtual_partitions(
    attr: Attr,
    attribute: &Attribute,
    per_route: &mut PerRoute,
    diagnostics: &mut Diagnostics,
) -> Vec<RouteOption> {
    per_route.lanes = attribute.path().get_ident().cloned().map(Scoped::here);
    let tokens = optional_arguments(attr, attribute, diagnostics);
    let KeyValues { options, extra: by, .. } = keyed(attr, tokens, Some(BY), diagnostics);
    per_route.by = by.map(|by| diagnostics.accept(&by, lane_key(by.clone())).flatten());
    options
}

fn retry_later(attr: Attr, attribute: &Attribute, diagnostics: &mut Diagnostics) -> RouteOption {
    let (setting, usage) = (Setting::RetryLater, attr.usage());
    let tokens = arguments::of(attribute, &usage, diagnostics);
    let value = tokens.as_ref().and_then(|tokens| {
        let list = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens.clone());
        let list = list.map_err(|_| {
            let message = "`retry_later` takes durations in quotes, with commas between";
            Problem::new(message, format!("write, for example, `{usage}`"))
        });
        let mut waits = Vec::new();
        for written in diagnostics.accept(tokens, list)? {
            let wait = values::of_kind(ValueKind::AGE, setting.name(), "\"10s\"", &written);
            let Value::Duration(wait) = diagnostics.accept(&written, wait)? else { return None };
            waits.push(wait);
        }
        let value = Value::Waits(waits);
        diagnostics.accept(tokens, setting.check(&value)).map(|()| value)
    });
    RouteOption { setting, value, tokens: tokens.unwrap_or_default() }
}

fn optional_arguments(
    attr: Attr,
    attribute: &Attribute,
    diagnostics: &mut Diagnostics,
) -> TokenStream {
    match &attribute.meta {
        Meta::Path(_) => TokenStream::new(),
        Meta::List(list) => list.tokens.clone(),
        Meta::NameValue(_) => {
            arguments::of(attribute, &attr.usage(), diagnostics).unwrap_or_default()
        }
    }
}

/// `None` for the message's raw key.
fn lane_key(by: Expr) -> Result<Option<Scoped<Expr>>, Problem> {
    match arguments::ungroup(by) {
        Expr::Path(path) if path.path.is_ident("key") => Ok(None),
        by @ (Expr::Path(_) | Expr::Closure(_)) => Ok(Some(Scoped::here(by))),
        _ => Err(Problem::new(
            "`by` takes `key`, a closure or the path of a function",
            "write, for example, `by = key` or `by = |m| Ok(m.payload()?.customer)`",
        )),
    }
}

fn dead_letter_queue(
    attr: Attr,
    attribute: &Attribute,
    per_route: &mut PerRoute,
    diagnostics: &mut Diagnostics,
) -> Vec<RouteOption> {
    let tokens = arguments::of(attribute, &attr.usage(), diagnostics).unwrap_or_default();
    let (topic, rest) = match leading_value.parse2(tokens.clone()) {
        Ok((topic, rest)) => (Some(topic), rest),
        Err(_) => (None, tokens),
    };
    let KeyValues { options, is_garbled, .. } = keyed(attr, rest, None, diagnostics);
    if let Some(written) = topic {
        let topic = values::topic(attr.name(), "\"orders.dlq\"", "ORDERS_DLQ", &written);
        per_route.dead_letters = Some(match diagnostics.accept(written, topic) {
            Some(topic) => DeadLetters::To(Scoped::here(topic)),
            None => DeadLetters::Unreadable,
        });
    } else if is_garbled {
        // The topic may be in what has been reported.
        per_route.dead_letters = Some(DeadLetters::Unreadable);
    }
    options
}

/// Splits off the topic, which comes first. It may have the key that it has in the settings.
pub(super) fn leading_value(input: ParseStream<'_>) -> syn::Result<(Expr, TokenStream)> {
    let value = match arguments::ungroup(input.parse()?) {
        Expr::Assign(pair) if pair.left.to_token_stream().to_string() == "topic" => {
            arguments::ungroup(*pair.right)
        }
        Expr::Assign(_) => return Err(input.error("another option comes first")),
        value => value,
    };
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    Ok((value, input.parse()?))
}

/// The `key = value`s of an attribute.
struct KeyValues {
    options: Vec<RouteOption>,
    /// The value of the key that is no [`Setting`].
    extra: Option<Expr>,
    is_garbled: bool,
}

fn keyed(
    attr: Attr,
    tokens: TokenStream,
    extra: Option<&'static str>,
    diagnostics: &mut Diagnostics,
) -> KeyValues {
    let settings = || attr.settings().filter(|setting| *setting != Setting::DeadLetterTopic);
    let keys: Vec<_> = settings().filter_map(Setting::key).chain(extra).collect();
    let mut named = Named::<Expr>::parse(tokens, attr.name(), &keys, &attr.usage(), diagnostics);
    let is_garbled = named.is_garbled;
    let mut take = |key: Option<&str>| named.take(key?).map(|(_, value)| value);
    let options = settings().filter_map(|setting| {
        let written = take(setting.key());
        (written.is_some() || is_garbled).then(|| option(setting, written, diagnostics))
    });
    KeyValues { options: options.collect(), extra: take(extra), is_garbled }
}

/// `written` is `None` after an error.
fn option(setting: Setting, written: Option<Expr>, diagnostics: &mut Diagnostics) -> RouteOption {
    let value = written.as_ref().and_then(|written| {
        let value = values::of_kind(setting.kind(), setting.name(), setting.example(), written);
        diagnostics.accept(written, value)
    });
    RouteOption { setting, value, tokens: written.into_token_stream() }
}
