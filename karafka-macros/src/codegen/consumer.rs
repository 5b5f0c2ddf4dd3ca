//! The `Declared` impl of a consumer.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Generics, Ident, Item, parse_quote};

use super::{Constructor, duration, with_constructor};
use crate::ast::{Consumer, Decoded};

pub fn consumer(item: Item, consumer: &Consumer) -> TokenStream {
    let declared = match &item {
        Item::Struct(item) => declared(&item.ident, &item.generics, consumer),
        // Refused, but declared all the same so that its `impl Consumer` draws no error.
        Item::Enum(item) => declared(&item.ident, &item.generics, consumer),
        _ => TokenStream::new(),
    };
    let item = with_constructor(item, Constructor::Consumer);
    quote!(#item #declared)
}

fn declared(ident: &Ident, generics: &Generics, consumer: &Consumer) -> TokenStream {
    let (payload, format) = types(&consumer.payload, "Json");
    let (key, key_format) = types(&consumer.key, "Text");
    let manual_marking = consumer.manual_marking;
    let tick = match consumer.tick.map(duration) {
        Some(period) => quote!(::core::option::Option::Some(#period)),
        None => quote!(::core::option::Option::None),
    };
    let mut generics = generics.clone();
    // The struct need not repeat these bounds. Without parameters they are checked right here.
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.extend::<[syn::WherePredicate; 5]>([
            parse_quote!(Self: ::core::marker::Send + 'static),
            parse_quote!(#payload: 'static),
            parse_quote!(#key: 'static),
            parse_quote!(#format: ::karafka::Deserializer<#payload>),
            parse_quote!(#key_format: ::karafka::Deserializer<#key>),
        ]);
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #parameters ::karafka::__private::Declared for #ident #arguments #bounds {
            type Payload = #payload;
            type Key = #key;
            type Format = #format;
            type KeyFormat = #key_format;
            type Metadata = ::std::string::String;
            type MetadataFormat = ::karafka::__private::DefaultMetadata;
            const MANUAL_MARKING: bool = #manual_marking;
            const TICK: ::core::option::Option<::core::time::Duration> = #tick;
        }
    }
}

/// The decoded type and its format. A default format takes the place of the type in errors.
fn types(decoded: &Decoded, default_format: &str) -> (TokenStream, TokenStream) {
    let Some(ty) = &decoded.ty else {
        return (quote!(()), quote!(::karafka::__private::NoFormat));
    };
    let format = decoded.format.as_ref().map_or_else(
        || {
            let last = ty.to_token_stream().into_iter().last();
            let name =
                Ident::new(default_format, last.map_or_else(Span::call_site, |it| it.span()));
            quote_spanned!(ty.span()=> ::karafka::#name)
        },
        ToTokens::to_token_stream,
    );
    (ty.to_token_stream(), format)
}
