//! Has the compiler check the topics of `#[topic(CONST)]`, whose values a macro cannot see.
//!
//! Each is named in its own module and handed up to the root, where one constant lists all topics
//! of the table.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use super::cfg;
use crate::ast::{Child, Module, Route, Topic};

/// A route, as a module at or above it sees it.
struct Descendant<'a> {
    route: &'a Route,
    /// The child module that leads to it.
    through: Option<&'a Ident>,
    cfg: Vec<&'a TokenStream>,
    /// The number of the first route of its consumer group, if that group is in sight.
    group: Option<usize>,
}

fn descendants(module: &Module) -> Vec<Descendant<'_>> {
    let mut found = Vec::new();
    for child in &module.children {
        match child {
            Child::Route(route) => {
                let cfg = route.cfg.iter().collect();
                found.push(Descendant { route, through: None, cfg, group: None });
            }
            Child::Module(_, inner) => {
                found.extend(descendants(inner).into_iter().map(|mut it| {
                    it.through = Some(&inner.ident);
                    it.cfg.extend(&inner.cfg);
                    it
                }))
            }
        }
    }
    if module.consumer_group.is_some() {
        let group = found.first().map(|first| first.route.number);
        found.iter_mut().for_each(|descendant| descendant.group = group);
    }
    found
}

/// The constant that holds a route's topic, in its module and in each one above.
pub fn name(route: &Route) -> Ident {
    format_ident!("__KARAFKA_TOPIC_{}", route.number)
}

pub fn definitions(module: &Module) -> TokenStream {
    let definitions = descendants(module).into_iter().filter_map(|descendant| {
        let Some(Topic::Const(written)) = &descendant.route.topic else {
            return None;
        };
        let (name, cfg) = (name(descendant.route), cfg(descendant.cfg));
        let value = match descendant.through {
            Some(child) => quote!(self::#child::#name),
            None => written.to_token_stream(),
        };
        Some(quote!(#cfg pub(super) const #name: &::core::primitive::str = #value;))
    });
    definitions.collect()
}

pub fn checks(root: &Module) -> TokenStream {
    let (mut literals, mut consts, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for Descendant { route, cfg: predicates, group, .. } in descendants(root) {
        let (Some(topic), Some(group)) = (&route.topic, group) else {
            continue;
        };
        let (number, cfg) = (route.number, cfg(predicates));
        let entry = |topic: &dyn ToTokens| quote!(#cfg (#number, __Routed::new(#group, #topic)));
        match topic {
            Topic::Literal(topic) => literals.push(entry(topic)),
            Topic::Const(written) => {
                consts.push(entry(&name(route)));
                let fail =
                    quote_spanned!(written.span()=> ::core::panic!("{}", __problem.as_str()));
                let problem = Ident::new("__problem", written.span());
                checks.push(quote! {
                    #cfg
                    const _: () = if let ::core::option::Option::Some(#problem) =
                        __Routed::first_problem(__TOPICS, #number)
                    {
                        #fail
                    };
                });
            }
        }
    }
    if checks.is_empty() {
        return TokenStream::new();
    }
    // A route is compared with those before it, so with the literals first each `const` meets all.
    quote! {
        const _: () = {
            type __Routed = ::karafka::__private::Routed<'static>;
            const __TOPICS: &[(::core::primitive::usize, __Routed)] =
                &[#(#literals,)* #(#consts,)*];
            #(#checks)*
        };
    }
}
