//! The `Declared` impl of a consumer.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Generics, Ident, Item, Type, parse_quote};

use super::{Constructor, duration, enclosed, with_constructor};
use crate::ast::{Consumer, Decoded, Topic};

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
    let check = consumer.contract.as_ref().filter(|_| generics.params.is_empty()).map(|contract| {
        let topic = Topic::of_contract(contract);
        quote!(const __IS_CONTRACT: bool = { let _ = #topic; true };)
    });
    let of_contract = |written: &Type, names: [&str; 2]| {
        // Behind a constant that has failed, the compiler reports no further errors of a type.
        let checked = quote_spanned! {written.span()=>
            <::karafka::__private::Checked<__IS_CONTRACT> as ::karafka::__private::Pass<#written>>::It
        };
        let contract = if check.is_some() { checked } else { written.to_token_stream() };
        let [ty, format] = names.map(|name| {
            let name = Ident::new(name, written.span());
            quote_spanned!(written.span()=> <#contract as ::karafka::Contract>::#name)
        });
        (ty, format)
    };
    let ((payload, format), (key, key_format)) = match &consumer.contract {
        Some(it) => (of_contract(it, ["Payload", "Format"]), of_contract(it, ["Key", "KeyFormat"])),
        None => (types(&consumer.payload, "Json"), types(&consumer.key, "Text")),
    };
    let stated =
        |decoded: &Decoded, types| match decoded.ty.is_some() || consumer.contract.is_some() {
            true => quote!(::karafka::__private::As<#types>),
            false => quote!(::karafka::__private::Unstated),
        };
    let stated_payload = stated(&consumer.payload, quote!(#payload, #format));
    let stated_key = stated(&consumer.key, quote!(#key, #key_format));
    let (metadata, metadata_format) = metadata_types(&consumer.offset_metadata);
    let manual_marking = consumer.manual_marking;
    let checkpoints = consumer.offset_metadata.ty.is_some();
    let tick = match consumer.tick.map(duration) {
        Some(period) => quote!(::core::option::Option::Some(#period)),
        None => quote!(::core::option::Option::None),
    };
    let mut generics = generics.clone();
    // The struct need not repeat these bounds. Without parameters they are checked right here.
    if !generics.params.is_empty() {
        let bounds = [
            (
                &quote!(Self),
                quote!(::core::marker::Send + ::karafka::__private::LookupFields + 'static),
            ),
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
    let declared = quote! {
        #[automatically_derived]
        impl #parameters ::karafka::__private::Declared for #ident #arguments #bounds {
            type Payload = #payload;
            type Key = #key;
            type Format = #format;
            type KeyFormat = #key_format;
            type StatedPayload = #stated_payload;
            type StatedKey = #stated_key;
            type Metadata = #metadata;
            type MetadataFormat = #metadata_format;
            const MANUAL_MARKING: bool = #manual_marking;
            const CHECKPOINTS: bool = #checkpoints;
            const TICK: ::core::option::Option<::core::time::Duration> = #tick;

            fn own_dependencies(__found: &mut ::karafka::__private::Dependencies) {
                <Self as ::karafka::__private::LookupFields>::dependencies(__found);
            }
        }
    };
    check.map_or(declared.clone(), |check| quote!(const _: () = { #check #declared };))
}

/// The decoded type and its format.
pub(super) fn types(decoded: &Decoded, default_format: &str) -> (TokenStream, TokenStream) {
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
        let is = |ty: &Type, name: &str| matches!(ty, Type::Path(it) if it.path.segments.last().is_some_and(|it| it.ident == name));
        return match cfg!(feature = "protobuf") && is(written, "Protobuf") && is(ty, "Option") {
            true => {
                quote_spanned!(written.span()=> <#written as ::karafka::__private::Optional>::Format)
            }
            false => written.to_token_stream(),
        };
    }
    let last = ty.to_token_stream().into_iter().last();
    let name = Ident::new(default, last.map_or_else(Span::call_site, |it| it.span()));
    let modules = modules.iter().map(|module| Ident::new(module, ty.span()));
    quote_spanned!(ty.span()=> ::karafka::#(#modules::)*#name)
}
