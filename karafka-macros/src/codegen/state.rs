//! Building from the app's state: constructors, and the parts of a state struct.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{DeriveInput, Item, Member, Type, parse_quote, parse_quote_spanned};

use super::enclosed;
use crate::ast::Field;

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
    match &mut item {
        Item::Struct(item) => item.attrs.push(derive),
        Item::Enum(item) => item.attrs.push(derive),
        _ => {}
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
    let mut values = Vec::new();
    for Field { member, ty, is_from_state } in fields.unwrap_or_default() {
        let (source, value) = if *is_from_state {
            (quote!(::karafka::FromState<__State>), quote!(from_state(__state)))
        } else {
            (quote!(::karafka::__private::DefaultField<__State>), quote!(default_field()))
        };
        let subject = enclosed(ty);
        let bound = parse_quote_spanned!(ty.span()=> #subject: #source);
        generics.make_where_clause().predicates.push(bound);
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
    quote! {
        #[automatically_derived]
        impl #parameters #implemented for #ident #arguments #bounds {
            fn #method(__state: &__State) -> Self {
                #body
            }
        }
    }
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
