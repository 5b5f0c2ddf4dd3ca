//! Reads `#[recurring]`, and says what may stand beside it.

use karafka_rules::{Problem, Setting, recurring};
use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Expr, Ident, Item, Token};

use super::arguments::{self, Named};
use super::values;
use super::vocabulary::{Attr, ends_in};
use crate::ast::{RouteOption, Topic};
use crate::diagnostics::Diagnostics;

/// The task's name, which is `None` after an error, and its options.
pub fn read(
    attribute: &Attribute,
    diagnostics: &mut Diagnostics,
) -> (Option<Topic>, Vec<RouteOption>) {
    let usage = Attr::Recurring.usage();
    let example = format!("write, for example, `{usage}`");
    let Some(tokens) = arguments::of(attribute, &usage, diagnostics) else { return (None, vec![]) };
    let split = |input: ParseStream<'_>| {
        let name = input.parse::<Expr>()?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        Ok((name, input.parse::<TokenStream>()?))
    };
    let split = split.parse2(tokens.clone()).ok();
    let Some((name, rest)) =
        split.and_then(|(it, rest)| Some((values::string(&it)?.clone(), rest)))
    else {
        let problem = Problem::new("`recurring` takes the task's name first, in quotes", example);
        diagnostics.report(tokens, problem);
        return (None, Vec::new());
    };

    let keys = Vec::from_iter(Attr::Recurring.settings().filter_map(Setting::key));
    let mut named = Named::<Expr>::parse(rest, Attr::Recurring.name(), &keys, &usage, diagnostics);
    if !named.has("cron") && !named.is_garbled {
        diagnostics.error(attribute.path(), "`recurring` needs `cron`", example);
    }
    let options = Attr::Recurring.settings().filter_map(|setting| {
        let (_, written) = named.take(setting.key()?)?;
        let value = values::of_kind(setting.kind(), setting.name(), setting.example(), &written);
        let value = diagnostics.accept(&written, value);
        Some(RouteOption { setting, value, tokens: written.to_token_stream() })
    });
    let options = options.collect();
    let checked = diagnostics.accept(&name, recurring::check_name(&name.value()));
    (checked.map(|()| Topic::Literal(name)), options)
}

/// Reports what a task cannot have. Gives whether the item can be one.
pub fn check(item: &Item, names: &[(Attr, Ident)], diagnostics: &mut Diagnostics) -> bool {
    for (attr, name) in names {
        match attr {
            Attr::Recurring | Attr::Init | Attr::Produces | Attr::Transactional => {}
            Attr::Topic | Attr::ScheduledMessages => {
                let message = format!("`#[recurring]` stands in place of `#[{}]`", attr.name());
                diagnostics.error(name, message, "keep one of the two");
            }
            _ if attr.settings().any(recurring::takes) => {}
            _ => diagnostics.report(name, recurring::without_option(attr.name())),
        }
    }
    let Item::Struct(item) = item else { return true };
    let consumer = item.attrs.iter().find(|it| ends_in(it, "consumer"));
    if let Some(consumer) = consumer {
        let hint = "write `#[karafka::component]` in its place, and implement `Task`";
        diagnostics.error(consumer, "a recurring task is no consumer", hint);
    }
    consumer.is_none()
}
