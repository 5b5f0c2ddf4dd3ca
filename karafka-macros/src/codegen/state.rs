//! Building from the app's state: constructors, and the parts of a state struct.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Attribute, DeriveInput, Item, ItemEnum, ItemStruct, Member, Type, parse_quote,
    parse_quote_spanned,
};

use super::enclosed;
use crate::ast::{Field, FieldSource};
use crate::parse::{LOOKUP, STATE};

#[derive(Clone, Copy)]
pub enum Constructor {
    Consumer,
    Component,
}

/// The item, with the derive that generates its constructor.
pub fn with_constructor(mut item: Item, constructor: Constructor) -> TokenStream {
    let derive = match constructor {
        Constructor::Consumer => parse_quote!(#[derive(::karafka::__private::ConsumerConstructor)]),
        Constructor::Component => {
            parse_quote!(#[derive(::karafka::__private::ComponentConstructor)])
        }
    };
    if let Item::Struct(ItemStruct { attrs, .. }) | Item::Enum(ItemEnum { attrs, .. }) = &mut item {
        // A field's attribute that stood before the derive would get a second error, from rustc.
        let is_for_fields =
            |it: &Attribute| [STATE, LOOKUP].iter().any(|name| it.path().is_ident(name));
        attrs.insert(attrs.iter().position(is_for_fields).unwrap_or(attrs.len()), derive);
    }
    item.into_token_stream()
}

/// What each field needs is a bound that names the state's type, even where it is only `Default`.
/// So it is checked where the constructor is used, and never for a route with `#[init]`.
pub fn constructor(
    item: &DeriveInput,
    fields: Option<&[Field<'_>]>,
    constructor: Constructor,
) -> TokenStream {
    let mut generics = item.generics.clone();
    generics.params.push(parse_quote!(__State));
    let (mut values, mut dependencies) = (Vec::new(), Vec::new());
    for Field { member, ty, source: kind } in fields.unwrap_or_default() {
        let (source, value) = match kind {
            FieldSource::State => {
                (quote!(::karafka::FromState<__State>), quote!(from_state(__state)))
            }
            FieldSource::Lookup => (lookup_field(ty), quote!(of_route())),
            FieldSource::Default => {
                (quote!(::karafka::__private::DefaultField<__State>), quote!(default_field()))
            }
        };
        let subject = enclosed(ty);
        if *kind != FieldSource::Default {
            dependencies.push(quote!(<#subject as #source>));
        }
        let bound = parse_quote_spanned!(ty.span()=> #subject: #source);
        // A table does not depend on the state, and `lookups` reports a wrong one.
        if *kind != FieldSource::Lookup || !item.generics.params.is_empty() {
            generics.make_where_clause().predicates.push(bound);
        }
        values.push(quote!(#member: <#subject as #source>::#value));
    }
    let body = match fields {
        Some(_) => quote!(Self { #(#values),* }),
        // The item is not a struct, which the attribute has reported already.
        None => quote!(::core::unreachable!()),
    };
    let ident = &item.ident;
    // With a derive's own span here, errors would advise implementing the trait by hand.
    let (implemented, method) = match constructor {
        Constructor::Consumer => (
            quote_spanned!(ident.span()=> ::karafka::__private::Construct<__State>),
            quote!(construct),
        ),
        Constructor::Component => {
            (quote_spanned!(ident.span()=> ::karafka::FromState<__State>), quote!(from_state))
        }
    };
    let (parameters, _, bounds) = generics.split_for_impl();
    let (_, arguments, _) = item.generics.split_for_impl();
    let dependencies = list_dependencies(&dependencies);
    let lookups = lookups(item, fields.unwrap_or_default(), constructor);
    quote! {
        #[automatically_derived]
        impl #parameters #implemented for #ident #arguments #bounds {
            fn #method(__state: &__State) -> Self {
                #body
            }

            #dependencies
        }

        #lookups
    }
}

fn lookup_field(ty: &Type) -> TokenStream {
    quote_spanned!(ty.span()=> ::karafka::__private::LookupField)
}

/// The method that lists what these fields need, unless there are none.
fn list_dependencies(fields: &[TokenStream]) -> Option<TokenStream> {
    (!fields.is_empty()).then(|| {
        quote! {
            fn dependencies(__found: &mut ::karafka::__private::Dependencies) {
                #(#fields::dependencies(__found);)*
            }
        }
    })
}

/// Checks the `#[lookup]` fields, and lists those of a consumer for the routes that have `#[init]`.
fn lookups(item: &DeriveInput, fields: &[Field<'_>], constructor: Constructor) -> TokenStream {
    let (mut generics, mut tables, mut tokens) = (item.generics.clone(), Vec::new(), quote!());
    for Field { ty, .. } in fields.iter().filter(|field| field.source == FieldSource::Lookup) {
        let (subject, source) = (enclosed(ty), lookup_field(ty));
        tables.push(quote!(<#subject as #source>));
        if item.generics.params.is_empty() {
            let problem =
                "a table's contract needs a key\nhelp: add `key = YourType` to the contract";
            let fail = quote_spanned!(ty.span()=> ::core::panic!(#problem));
            tokens.extend(quote!(const _: () = if !<#subject as #source>::HAS_KEY { #fail };));
        } else {
            let bound = parse_quote_spanned!(ty.span()=> #subject: #source);
            generics.make_where_clause().predicates.push(bound);
        }
    }
    if let Constructor::Consumer = constructor {
        let ((parameters, arguments, bounds), ident) = (generics.split_for_impl(), &item.ident);
        let dependencies = list_dependencies(&tables);
        tokens.extend(quote! {
            #[automatically_derived]
            impl #parameters ::karafka::__private::LookupFields for #ident #arguments #bounds {
                #dependencies
            }
        });
    }
    tokens
}

pub fn state_parts(state: &DeriveInput, parts: &[(Member, &Type)]) -> TokenStream {
    let ident = &state.ident;
    let impls = parts.iter().map(|(member, ty)| {
        let (span, ty) = (ty.span(), enclosed(ty));
        let mut generics = state.generics.clone();
        if !generics.params.is_empty() {
            generics.make_where_clause().predicates.push(parse_quote!(#ty: ::core::clone::Clone));
        }
        let (parameters, arguments, bounds) = generics.split_for_impl();
        quote_spanned! {span=>
            #[automatically_derived]
            impl #parameters ::karafka::FromState<#ident #arguments> for #ty #bounds {
                fn from_state(__state: &#ident #arguments) -> Self {
                    <#ty as ::core::clone::Clone>::clone(&__state.#member)
                }
            }
        }
    });
    impls.collect()
}
