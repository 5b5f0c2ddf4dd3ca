//! The builder calls of one route.

use karafka_rules::{Problem, Setting, Value, dead_letters, retry_later, transactions};
use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, Type};

use super::const_topics::{self, Role};
use super::{duration, scope};
use crate::ast::{PerRoute, Property, Route, RouteOption, Scoped};

pub fn builder(route: &Route, state: &TokenStream) -> TokenStream {
    let consumer = &route.consumer;
    let topic = const_topics::value(route, Role::Source).unwrap_or_else(|| quote!(""));
    // What the compiler finds wrong with the consumer is shown on its name.
    let state = state.clone().into_iter().map(|mut token| {
        token.set_span(consumer.span());
        token
    });
    let builder = quote_spanned!(consumer.span()=> ::karafka::routing::Route::<#(#state)*>);
    let mut calls = option_calls(&route.options);
    calls.extend(route.per_route.declare.as_ref().map(|_| quote!(.declare())));
    let config = route.per_route.topic_config.iter();
    calls.extend(config.map(|Property { name, value }| quote!(.declare_config(#name, #value))));
    if route.kind == karafka_rules::RouteKind::Scheduler {
        let options = options(&calls).map(|it| quote!(.options(#it)));
        // Nothing else uses the marker, which would count as dead code.
        return quote!({
            let _ = #consumer;
            #builder::scheduled_messages(#topic) #options
        });
    }
    let stage = Ident::new("__route", Span::call_site());
    let contract = route.contract.iter().map(|it| with_contract(&stage, "contract", it));
    let steps = Vec::from_iter(contract.chain(typed_steps(&route.per_route, &stage)));
    let method = match (steps.is_empty(), &route.init) {
        (true, None) => "new",
        (true, Some(_)) => "with_init",
        (false, None) => "typed",
        (false, Some(_)) => "typed_with_init",
    };
    let (method, topic) = match route.kind {
        karafka_rules::RouteKind::Recurring => {
            let cron = route.options.iter().find(|option| option.setting == Setting::Cron);
            let cron = cron.and_then(|it| it.value.as_ref()).map_or(quote!(""), value);
            let method = if route.init.is_some() { "recurring_with_init" } else { "recurring" };
            (method, quote!(#topic, #cron))
        }
        _ => (method, topic),
    };
    let (method, init) = (Ident::new(method, consumer.span()), route.init.iter());
    let mut built =
        quote_spanned!(consumer.span()=> #builder::#method::<#consumer>(#topic #(, #init)*));
    if !steps.is_empty() {
        let first = quote_spanned!(consumer.span()=> ::karafka::__private::Probe::<#consumer>::pass(#built));
        built = quote!({
            let #stage = #first;
            #(let #stage = #steps;)*
            #stage.build()
        });
    }

    let pattern = route.is_pattern.then(|| quote!(.pattern()));
    calls.extend(route.per_route.lanes.as_ref().map(|_| quote!(.virtual_partitions())));
    calls.extend(route.per_route.transactional.as_ref().map(|_| quote!(.transactional())));
    let dead_letters = const_topics::value(route, Role::DeadLetters);
    calls.extend(dead_letters.map(|topic| quote!(.dead_letter_queue(#topic))));
    let options = options(&calls).map(|options| quote!(.options(#options)));
    let checks = [
        (route.per_route.dead_letter_topic())
            .map(|topic| marking_check(consumer, topic, dead_letters::with_manual_marking())),
        (route.per_route.transactional.as_ref())
            .map(|name| marking_check(consumer, name, transactions::with_manual_marking())),
        (route.options.iter().find(|option| option.setting == Setting::RetryLater)).map(|option| {
            let (at, problem) = (option.tokens.span(), retry_later::with_checkpoints());
            consumer_check(consumer, quote!(CHECKPOINTS), at, problem)
        }),
    ];
    let outputs = route.produces.iter().map(|it| with_contract(&stage, "produces", it));
    quote!({
        #[allow(unused_imports)]
        use ::karafka::__private::NoConsumer as _;
        #(#checks)*
        let #stage = #built;
        #(let #stage = #outputs;)*
        #stage #pattern #options
    })
}

/// A call on the variable `stage`, which goes unchecked if its topic has shown it to be no contract.
fn with_contract(stage: &Ident, method: &str, contract: &Type) -> TokenStream {
    let (method, mut stage) = (Ident::new(method, contract.span()), stage.clone());
    // The compiler may blame the receiver, which must then lie on the user's token too.
    stage.set_span(stage.span().located_at(contract.span()));
    quote_spanned! {contract.span()=>
        ::karafka::__private::ContractProbe::<#contract>::pass(#stage).#method::<#contract>()
    }
}

/// The calls that need the consumer's type, each on the variable `stage`.
fn typed_steps(per_route: &PerRoute, stage: &Ident) -> Vec<TokenStream> {
    let by = per_route.by.iter().flatten().map(|by| {
        let function = scope::expression(&by.value, by.levels_up);
        quote_spanned!(by.value.span()=> #stage.by(#function))
    });
    let filters = per_route.filters.iter().map(|filter| {
        scope::around_type(filter, |ty| quote_spanned!(ty.span()=> #stage.filter::<#ty>()))
    });
    let middleware = per_route.middleware.iter().map(|middleware| {
        scope::around_type(middleware, |ty| quote_spanned!(ty.span()=> #stage.middleware::<#ty>()))
    });
    by.chain(filters).chain(middleware).collect()
}

/// Only the compiler can see how the consumer behind an alias marks.
fn marking_check(consumer: &Ident, cause: &Scoped<impl Spanned>, problem: Problem) -> TokenStream {
    // The route is blamed, since a module's attribute may be right for its other routes.
    let at = cause.own().map_or(consumer.span(), Spanned::span);
    consumer_check(consumer, quote!(MARKS_MANUALLY), at, problem)
}

/// Fails the build if the constant `fact` of the consumer's probe is true.
fn consumer_check(consumer: &Ident, fact: TokenStream, at: Span, problem: Problem) -> TokenStream {
    let problem = problem.to_string();
    let fail = quote_spanned!(at=> ::core::panic!(#problem));
    quote! {
        const _: () = if ::karafka::__private::Probe::<#consumer>::#fact {
            #fail
        };
    }
}

/// A `RouteOptions` with these calls, unless there are none.
pub fn options(calls: &[TokenStream]) -> Option<TokenStream> {
    (!calls.is_empty()).then(|| quote!(::karafka::routing::RouteOptions::new() #(#calls)*))
}

pub fn option_calls(options: &[RouteOption]) -> Vec<TokenStream> {
    // A task's constructor takes its cron expression.
    let calls = options.iter().filter(|it| it.setting != Setting::Cron).filter_map(|option| {
        let method = Ident::new(&option.setting.method(), Span::call_site());
        let value = value(option.value.as_ref()?);
        Some(quote!(.#method(#value)))
    });
    calls.collect()
}

/// The argument of a builder's method.
pub fn value(value: &Value) -> TokenStream {
    let variant = |ty: TokenStream, value: &dyn std::fmt::Debug| {
        let variant = format_ident!("{}", format!("{value:?}"));
        quote!(::karafka::routing::#ty::#variant)
    };
    match value {
        Value::Count(count) => Literal::u64_unsuffixed(*count).into_token_stream(),
        Value::Duration(length) => duration(*length),
        Value::Waits(waits) => {
            let waits = waits.iter().copied().map(duration);
            quote!([#(#waits),*])
        }
        Value::Topic(name) | Value::Text(name) => name.to_token_stream(),
        Value::Switch(switch) => switch.to_token_stream(),
        Value::InitialOffset(offset) => variant(quote!(InitialOffset), offset),
        Value::OnFailure(then) => variant(quote!(OnFailure), then),
        Value::Strategy(strategy) => variant(quote!(OffsetMetadataStrategy), strategy),
    }
}
