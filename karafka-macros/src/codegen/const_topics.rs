//! Has the compiler check the topics that are a `const`, whose values a macro cannot see.
//!
//! Each is named in its own module and handed up to the root, where one constant lists all topics
//! of the table.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::Ident;
use syn::spanned::Spanned;

use super::{cfg, scope};
use crate::ast::{Child, Module, Route, Topic};

/// What a topic is to its route.
#[derive(Clone, Copy)]
pub enum Role {
    Source,
    DeadLetters,
    /// The contract at this index of its `#[produces]`.
    Output(usize),
}

impl Role {
    /// The topic, and how many modules above the route's it is written.
    fn topic(self, route: &Route) -> Option<(Topic, usize)> {
        match self {
            Self::Source => Some((route.topic.clone()?, 0)),
            Self::DeadLetters => {
                route.per_route.dead_letter_topic().map(|it| (it.value.clone(), it.levels_up))
            }
            Self::Output(index) => Some((Topic::of_contract(&route.produces[index]), 0)),
        }
    }

    /// The constant that holds the topic, in the route's module and in each one above.
    fn constant(self, route: &Route) -> Ident {
        match self {
            Self::Source => format_ident!("__KARAFKA_TOPIC_{}", route.number),
            Self::DeadLetters => format_ident!("__KARAFKA_DEAD_LETTERS_{}", route.number),
            Self::Output(index) => format_ident!("__KARAFKA_OUTPUT_{}_{index}", route.number),
        }
    }
}

/// A route, as a module at or above it sees it.
struct Descendant<'a> {
    route: &'a Route,
    /// The child module that leads to it.
    through: Option<&'a Ident>,
    cfg: Vec<&'a TokenStream>,
    /// The number of the first route of its consumer group, if that group is in sight.
    group: Option<usize>,
    /// Empty for the default cluster.
    cluster: String,
}

fn descendants(module: &Module) -> Vec<Descendant<'_>> {
    let mut found = Vec::new();
    for child in &module.children {
        match child {
            Child::Route(route) => {
                let cfg = route.cfg.iter().collect();
                let cluster = String::new();
                found.push(Descendant { route, through: None, cfg, group: None, cluster });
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
    if let Some(written) = &module.consumer_group {
        let group = found.first().map(|first| first.route.number);
        let cluster = written.cluster.as_ref().map(|name| name.value()).unwrap_or_default();
        found.iter_mut().for_each(|it| (it.group, it.cluster) = (group, cluster.clone()));
    }
    found
}

/// The name of a route's topic, for its module or any above.
pub fn value(route: &Route, role: Role) -> Option<TokenStream> {
    Some(match role.topic(route)? {
        (Topic::Literal(name), _) => name.to_token_stream(),
        (Topic::Const(_), _) => role.constant(route).into_token_stream(),
    })
}

pub fn definitions(module: &Module) -> TokenStream {
    let mut definitions = TokenStream::new();
    for Descendant { route, through, cfg: predicates, .. } in descendants(module) {
        let cfg = cfg(predicates);
        for role in [Role::Source, Role::DeadLetters]
            .into_iter()
            .chain((0..route.produces.len()).map(Role::Output))
        {
            let Some((Topic::Const(written), levels_up)) = role.topic(route) else { continue };
            let name = role.constant(route);
            let value = match through {
                Some(child) => quote!(self::#child::#name),
                None => scope::expression(&written, levels_up),
            };
            definitions
                .extend(quote!(#cfg pub(super) const #name: &::core::primitive::str = #value;));
        }
    }
    definitions
}

pub fn checks(root: &Module) -> TokenStream {
    let mut checks = source_checks(root);
    if root.has_unknown_topics() {
        checks.extend(dead_letter_checks(root));
    }
    checks
}

fn source_checks(root: &Module) -> TokenStream {
    let [mut literals, mut consts, mut outputs, mut checks] = [const { Vec::new() }; 4];
    for Descendant { route, cfg: predicates, group, cluster, .. } in descendants(root) {
        let cfg = cfg(predicates);
        for (index, contract) in route.produces.iter().enumerate() {
            // With a number and a group that no route has, it clashes only by its spelling.
            let (number, name) =
                (u32::MAX as usize - outputs.len(), value(route, Role::Output(index)));
            outputs.push(quote!(#cfg (#number, __Routed::new(#number, #name).cluster(#cluster))));
            let search = quote!(__Routed::first_problem(__TOPICS, #number));
            checks.push(refusal(&cfg, &search, contract.span()));
        }
        let (Some(topic), Some(group), false) = (&route.topic, group, route.is_pattern) else {
            continue;
        };
        let (number, name) = (route.number, value(route, Role::Source));
        let kind = kind(route);
        let routed = quote!(__Routed::new(#group, #name).kind(#kind));
        let entry = quote!(#cfg (#number, #routed.cluster(#cluster)));
        match topic {
            Topic::Literal(_) => literals.push(entry),
            Topic::Const(written) => {
                consts.push(entry);
                let search = quote!(__Routed::first_problem(__TOPICS, #number));
                checks.push(refusal(&cfg, &search, written.span()));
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
                &[#(#literals,)* #(#consts,)* #(#outputs,)*];
            #(#checks)*
        };
    }
}

fn dead_letter_checks(root: &Module) -> TokenStream {
    let (mut links, mut checks) = (Vec::new(), Vec::new());
    for Descendant { route, cfg: predicates, cluster, .. } in descendants(root) {
        let Some(source) = value(route, Role::Source) else { continue };
        // The compiler cannot match a pattern, so where one leads is checked at start-up.
        let is_task = route.kind == karafka_rules::RouteKind::Recurring;
        let source = if route.is_pattern || is_task { quote!("") } else { source };
        let (number, cfg) = (route.number, cfg(predicates));
        let target = match value(route, Role::DeadLetters) {
            Some(name) => quote!(::core::option::Option::Some(#name)),
            None => quote!(::core::option::Option::None),
        };
        let kind = kind(route);
        let link = quote!(__Link::new(#number, #source, #target).kind(#kind));
        links.push(quote!(#cfg #link.cluster(#cluster)));
        if let Some(topic) = route.per_route.dead_letter_topic() {
            let room = quote!(&mut [::karafka::__private::Visit::NONE; __LINKS.len()]);
            let search = quote!(__Link::first_problem(__LINKS, #number, #room));
            checks.push(refusal(&cfg, &search, topic.value.span()));
        }
    }
    if checks.is_empty() {
        return TokenStream::new();
    }
    quote! {
        const _: () = {
            type __Link = ::karafka::__private::Link<'static>;
            const __LINKS: &[__Link] = &[#(#links,)*];
            #(#checks)*
        };
    }
}

/// Fails the build, at `span`, if `search` finds a problem.
pub fn refusal(cfg: &TokenStream, search: &TokenStream, span: Span) -> TokenStream {
    let fail = quote_spanned!(span=> ::core::panic!("{}", __problem.as_str()));
    let problem = Ident::new("__problem", span);
    quote! {
        #cfg
        const _: () = if let ::core::option::Option::Some(#problem) = #search {
            #fail
        };
    }
}

fn kind(route: &Route) -> TokenStream {
    let variant = quote::format_ident!("{}", format!("{:?}", route.kind));
    quote!(::karafka::__private::RouteKind::#variant)
}
