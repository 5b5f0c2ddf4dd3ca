//! The `Declared` impl of a consumer.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Generics, Ident, Item, Type, parse_quote};

use super::{Constructor, duration, enclosed, with_constructor};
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
    let (metadata, metadata_format) = metadata_types(&consumer.offset_metadata);
    let manual_marking = consumer.manual_marking;
    let tick = match consumer.tick.map(duration) {
        Some(period) => quote!(::core::option::Option::Some(#period)),
        None => quote!(::core::option::Option::None),
    };
    let mut generics = generics.clone();
    // The struct need not repeat these bounds. Without parameters they are checked right here.
    if !generics.params.is_empty() {
        let bounds = [
            (&quote!(Self), quote!(::core::marker::Send + 'static)),
            (&payload, quote!('static)),
            (&key, quote!('static)),
            (&format, quote!(::karafka::Deserializer<#payload>)),
            (&key_format, quote!(::karafka::Deserializer<#key>)),
            (&metadata, quote!('static)),
            (&metadata_format, quote!(::karafka::MetadataFormat<#metadata>)),
        ];
        for (ty, bound) in bounds {
            let ty = enclosed(ty);
            generics.make_where_clause().predicates.push(parse_quote!(#ty: #bound));
        }
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #parameters ::karafka::__private::Declared for #ident #arguments #bounds {
            type Payload = #payload;
            type Key = #key;
            type Format = #format;
            type KeyFormat = #key_format;
            type Metadata = #metadata;
            type MetadataFormat = #metadata_format;
            const MANUAL_MARKING: bool = #manual_marking;
            const TICK: ::core::option::Option<::core::time::Duration> = #tick;
        }
    }
}

/// The decoded type and its format.
fn types(decoded: &Decoded, default_format: &str) -> (TokenStream, TokenStream) {
    let Some(ty) = &decoded.ty else { return (quote!(()), quote!(::karafka::__private::NoFormat)) };
    (ty.to_token_stream(), format(decoded, ty, &[], default_format))
}

fn metadata_types(metadata: &Decoded) -> (TokenStream, TokenStream) {
    let ty = metadata.ty.clone().unwrap_or_else(|| parse_quote!(::std::string::String));
    (ty.to_token_stream(), format(metadata, &ty, &["__private"], "DefaultMetadata"))
}

/// The format that is written, or else a default that takes the place of the type in errors.
fn format(decoded: &Decoded, ty: &Type, modules: &[&str], default: &str) -> TokenStream {
    if let Some(written) = &decoded.format {
        return written.to_token_stream();
    }
    let last = ty.to_token_stream().into_iter().last();
    let name = Ident::new(default, last.map_or_else(Span::call_site, |it| it.span()));
    let modules = modules.iter().map(|module| Ident::new(module, ty.span()));
    quote_spanned!(ty.span()=> ::karafka::#(#modules::)*#name)
}
