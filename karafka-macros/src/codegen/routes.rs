//! The builder calls of a route table.
//!
//! A route's type, `const` and closure must be named in the module where they are written, which
//! may keep them private. So each module gets a function that adds its own routes to the builder
//! that it is given, and calls those of its child modules.

use karafka_rules::MultiplexingKey;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::visit_mut::VisitMut;
use syn::{Ident, Item, ItemMod, Type};

use super::scope::LevelsDown;
use super::{cfg, const_topics, route};
use crate::ast::{Child, Group, Module, Multiplexing};

/// The builder that a module's function adds to.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Routes,
    ConsumerGroup,
    SubscriptionGroup,
}

pub fn routes(item: &mut ItemMod, root: &Module, state: &Type) {
    add_function(item, root, Level::Routes, &quote!(self));
    let const_checks = const_topics::checks(root);
    let mut state = state.clone();
    LevelsDown(2).visit_type_mut(&mut state);
    append(
        item,
        quote! {
            /// The consumer groups and routes that this module declares.
            pub fn routes() -> ::karafka::Routes<__karafka_state::State> {
                __karafka_routes(::karafka::Routes::new())
            }

            // Sees what the scope around the table sees, and nothing of the table itself.
            mod __karafka_state {
                #[allow(unused_imports)]
                use super::super::*;

                pub(in super::super) type State = #state;
            }

            #const_checks
        },
    );
}

fn append(item: &mut ItemMod, tokens: TokenStream) {
    if let Some((_, items)) = &mut item.content {
        items.push(Item::Verbatim(tokens));
    }
}

/// `root` is the path from this module to the table's.
fn add_function(item: &mut ItemMod, module: &Module, outer: Level, root: &TokenStream) {
    let state = quote!(#root::__karafka_state::State);
    let level = match module {
        Module { subscription_group: Some(_), .. } => Level::SubscriptionGroup,
        Module { consumer_group: Some(_), .. } => Level::ConsumerGroup,
        _ => outer,
    };
    let mut steps = Vec::new();
    for child in &module.children {
        let step = match child {
            Child::Route(route) if !route.is_buildable => continue,
            Child::Route(route) => {
                let route = route::builder(route, &state);
                quote!(__inner.route(#route))
            }
            Child::Module(position, inner) => {
                let items = item.content.as_mut().map(|(_, items)| items);
                if let Some(Item::Mod(item)) = items.and_then(|items| items.get_mut(*position)) {
                    add_function(item, inner, level, &quote!(#root::super));
                }
                let ident = &inner.ident;
                quote!(self::#ident::__karafka_routes(__inner))
            }
        };
        let cfg = cfg(&presence(child));
        steps.push(quote!(#cfg { __inner = #step; }));
    }

    let consumer_group =
        module.consumer_group.as_ref().map(|it| group_builder(it, "ConsumerGroup"));
    let subscription_group =
        module.subscription_group.as_ref().map(|it| group_builder(it, "SubscriptionGroup"));
    let (start, finish) = match (consumer_group, subscription_group) {
        (None, None) => (quote!(__outer), quote!(__inner)),
        (Some(group), None) => (group, quote!(__outer.consumer_group(__inner))),
        (None, Some(group)) => (group, quote!(__outer.subscription_group(__inner))),
        (Some(around), Some(group)) => {
            (group, quote!(__outer.consumer_group(#around.subscription_group(__inner))))
        }
    };
    let builder = match outer {
        Level::Routes => quote!(::karafka::Routes<#state>),
        Level::ConsumerGroup => quote!(::karafka::routing::ConsumerGroup<#state>),
        Level::SubscriptionGroup => quote!(::karafka::routing::SubscriptionGroup<#state>),
    };
    // A root's function stays private, or `use table::*` would export it.
    let visibility = (root.to_string() != "self").then(|| quote!(pub(super)));
    let consts = const_topics::definitions(module);
    append(
        item,
        quote! {
            #visibility fn __karafka_routes(__outer: #builder) -> #builder {
                let mut __inner = #start;
                #(#steps)*
                #finish
            }

            #consts
        },
    );
}

/// The predicates under which a child adds a route. A group whose routes are all configured out
/// is left out with them, or it would be refused as empty at start-up.
fn presence(child: &Child) -> Vec<TokenStream> {
    match child {
        Child::Route(route) => route.cfg.clone(),
        Child::Module(_, module) => {
            let children: Vec<_> = module.children.iter().map(presence).collect();
            let mut predicates = module.cfg.clone();
            if children.iter().all(|predicates| !predicates.is_empty()) {
                let children = children.iter().map(|each| quote!(all(#(#each),*)));
                predicates.push(quote!(any(#(#children),*)));
            }
            predicates
        }
    }
}

fn group_builder(group: &Group, builder: &str) -> TokenStream {
    let builder = Ident::new(builder, Span::call_site());
    let name = group.name.as_ref().map_or(quote!(""), ToTokens::to_token_stream);
    let defaults = route::options(&route::option_calls(&group.defaults));
    let defaults = defaults.map(|options| quote!(.defaults(#options)));
    let properties = group.properties.iter().map(|property| {
        let (name, value) = (&property.name, &property.value);
        quote!(.kafka(#name, #value))
    });
    let multiplexing = group.multiplexing.as_ref().and_then(multiplexing_call);
    let cluster = group.cluster.as_ref().map(|name| quote!(.cluster(#name)));
    quote! {
        ::karafka::routing::#builder::new(#name) #cluster #defaults #(#properties)* #multiplexing
    }
}

/// `None` after an error that leaves no `max`.
fn multiplexing_call(Multiplexing { options, .. }: &Multiplexing) -> Option<TokenStream> {
    let (max, others): (Vec<_>, Vec<_>) =
        options.iter().partition(|option| option.key == MultiplexingKey::Max);
    let max = route::value(max.first()?.value.as_ref()?);
    let calls = others.iter().filter_map(|option| {
        let method = Ident::new(option.key.key(), Span::call_site());
        let value = route::value(option.value.as_ref()?);
        Some(quote!(.#method(#value)))
    });
    Some(quote!(.multiplexing(::karafka::routing::Multiplexing::new(#max) #(#calls)*)))
}
