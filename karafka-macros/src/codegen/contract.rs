//! The `Contract` impl of a contract, and its functions.

use karafka_rules::{Problem, Setting, Value};
use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

use super::const_topics::refusal;
use super::consumer::types;
use crate::ast::{Contract, ContractPart, Property, RouteOption, Topic};
use crate::schema::{File, Schema};

pub fn contract(contract: &Contract) -> TokenStream {
    let Contract { ident, description, .. } = contract;
    let payload = Part::new(&contract.payload, false);
    let key = Part::new(&contract.key, true);
    let (payload_type, format, key_type, key_format) =
        (&payload.ty, &payload.format, &key.ty, &key.format);
    let topic = contract
        .topic
        .as_ref()
        .map_or_else(|| ident.to_string().into_token_stream(), ToTokens::to_token_stream);
    let topic_check = match &contract.topic {
        Some(Topic::Const(written)) => {
            let search =
                quote!(::karafka::__private::illegal_topic(<#ident as ::karafka::Contract>::TOPIC));
            refusal(&TokenStream::new(), &search, written.span())
        }
        _ => TokenStream::new(),
    };
    let declare =
        option(contract.declare.as_ref().map(|(options, config)| declare(options, config)));
    let (name, payload_spec) = (ident.to_string(), payload.spec());
    let key_spec = option(contract.key.decoded.ty.as_ref().map(|_| key.spec()));
    let can_write = [&payload, &key].map(Part::can_write);
    let checks = [&payload, &key].map(Part::checks);
    // The bound has a lifetime so that it is checked where a function is called, and not here.
    let writes =
        quote!(where for<'__a> Self: ::karafka::Writable<Payload = #payload_type, Key = #key_type>);
    quote! {
        const _: () = {
            #[allow(unused_imports)]
            use ::karafka::__private::NoAbility as _;

            #[automatically_derived]
            impl ::karafka::Contract for #ident {
                const TOPIC: &'static ::core::primitive::str = #topic;
                type Payload = #payload_type;
                type Key = #key_type;
                type Format = #format;
                type KeyFormat = #key_format;
                type Schemas = ::karafka::__private::Schemas<{ #(#can_write)&&* }>;

                fn spec() -> &'static ::karafka::__private::Spec {
                    &__SPEC
                }
            }

            static __SPEC: ::karafka::__private::Spec = ::karafka::__private::Spec {
                name: #name,
                topic: <#ident as ::karafka::Contract>::TOPIC,
                description: #description,
                declare: #declare,
                key: #key_spec,
                payload: #payload_spec,
            };

            ::karafka::__private::inventory::submit!(::karafka::__private::Linked(&__SPEC));

            #[allow(dead_code)]
            impl #ident {
                /// A record of this contract, with this payload.
                pub fn record(payload: &#payload_type) -> ::karafka::TypedRecord<Self> #writes {
                    ::karafka::TypedRecord::new(payload)
                }

                /// A record with this key and no payload, which deletes the key from a compacted topic.
                pub fn tombstone(
                    key: &(impl ::karafka::__private::AsKey<#key_type> + ?::core::marker::Sized),
                ) -> ::karafka::TypedRecord<Self> #writes {
                    ::karafka::TypedRecord::tombstone(key)
                }
            }

            #topic_check
            #(#checks)*
        };
    }
}

/// A contract's keys, or its payloads.
struct Part<'a> {
    written: &'a ContractPart,
    is_key: bool,
    ty: TokenStream,
    format: TokenStream,
    /// What the compiler is asked about the two.
    probe: TokenStream,
}

impl<'a> Part<'a> {
    fn new(written: &'a ContractPart, is_key: bool) -> Self {
        let (ty, format) = types(&written.decoded, if is_key { "Text" } else { "Json" });
        let probe = quote!(::karafka::__private::FormatProbe::<#format, #ty>);
        Self { written, is_key, ty, format, probe }
    }

    fn schema(&self) -> Option<&Schema> {
        self.written.schema.as_ref()?.1.as_ref()
    }

    fn spec(&self) -> TokenStream {
        let Self { is_key, probe, written, .. } = self;
        let compact = |tokens: &dyn ToTokens| {
            tokens.to_token_stream().to_string().replace(' ', "").replace(',', ", ")
        };
        let type_name = compact(&self.ty);
        let format_name = compact(written.decoded.format.as_ref().map_or(&self.format, |it| it));
        let format_name = format_name.trim_start_matches("::").trim_start_matches("karafka::");
        let strategy = format_ident!("{}", written.strategy.as_ref().map_or("Topic", |it| it.1));
        let schema = option(self.schema().map(schema));
        quote!(::karafka::__private::PartSpec {
            is_key: #is_key,
            type_name: #type_name,
            format_name: #format_name,
            framing: #probe::FRAMING,
            schema: #schema,
            strategy: ::karafka::__private::SubjectStrategy::#strategy,
            read: #probe::READ,
            rewrite: #probe::REWRITE,
            shape: #probe::SHAPE,
        })
    }

    fn can_write(&self) -> TokenStream {
        let probe = &self.probe;
        match self.written.schema.is_some() || self.written.is_garbled {
            true => quote!(true),
            false => quote!(#probe::FRAMING.is_none()),
        }
    }

    /// Only the compiler knows what format a name stands for.
    fn checks(&self) -> TokenStream {
        let (probe, prefix) = (&self.probe, if self.is_key { "key_" } else { "" });
        let (at, expected, problem) = match (&self.written.schema, &self.written.strategy) {
            _ if self.written.is_garbled => return TokenStream::new(),
            (Some((path, Some(Schema { kind, .. }))), _) => {
                let format = if *kind == "Json" { "JsonSchema" } else { kind };
                let kind = format_ident!("{kind}");
                let message = format!(
                    "this schema is for the format `{format}`, and the contract has another"
                );
                let problem = Problem::new(message, format!("write `{prefix}format = {format}`"));
                (path.span(), quote!(::karafka::__private::SchemaKind::#kind), problem)
            }
            (None, Some((written, _))) => {
                let message = "only `Avro`, `Protobuf` and `JsonSchema` have subjects";
                (
                    written.span(),
                    quote!(_),
                    Problem::new(message, format!("remove `{prefix}subject`")),
                )
            }
            _ => return TokenStream::new(),
        };
        let problem = problem.to_string();
        let fail = quote_spanned!(at=> ::core::panic!(#problem));
        quote! {
            const _: () = if !::core::matches!(#probe::FRAMING, ::core::option::Option::Some(#expected)) {
                #fail
            };
        }
    }
}

fn schema(Schema { kind, name, message_path, files }: &Schema) -> TokenStream {
    let (kind, message_path) = (format_ident!("{kind}"), Literal::byte_string(message_path));
    let paths =
        files.iter().map(|file| syn::LitStr::new(&file.path.to_string_lossy(), Span::call_site()));
    let files = files.iter().map(|File { name, text, references, .. }| {
        quote!(::karafka::__private::SchemaFile { name: #name, text: #text, references: &[#(#references),*] })
    });
    quote!({
        // Makes cargo build the crate again when a file changes.
        #(const _: &[::core::primitive::u8] = ::core::include_bytes!(#paths);)*
        static __SCHEMA: ::karafka::__private::Schema = ::karafka::__private::Schema::new(
            ::karafka::__private::SchemaKind::#kind,
            #name,
            #message_path,
            &[#(#files),*],
        );
        &__SCHEMA
    })
}

fn declare(options: &[RouteOption], config: &[Property]) -> TokenStream {
    let [partitions, replication] = [Setting::Partitions, Setting::Replication].map(|setting| {
        option(options.iter().find_map(|option| match option.value {
            Some(Value::Count(count)) if option.setting == setting => Some(quote!(#count)),
            _ => None,
        }))
    });
    let config = config.iter().map(|Property { name, value }| quote!((#name, #value)));
    quote!(::karafka::__private::Declare {
        partitions: #partitions,
        replication: #replication,
        config: &[#(#config),*],
    })
}

fn option(value: Option<TokenStream>) -> TokenStream {
    value.map_or(
        quote!(::core::option::Option::None),
        |it| quote!(::core::option::Option::Some(#it)),
    )
}
