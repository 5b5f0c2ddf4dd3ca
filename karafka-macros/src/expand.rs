//! Each macro as a function of tokens, which runs outside the compiler too.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::Parse;
use syn::{DeriveInput, Item};

use crate::codegen::{self, Constructor};
use crate::diagnostics::Diagnostics;
use crate::{check, parse};

pub fn routes(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(item, |mut item: Item, diagnostics| {
        let state = parse::routes_arguments(arguments, diagnostics);
        if let Some((module, root)) = parse::routes(&mut item, diagnostics) {
            check::routes(&root, diagnostics);
            codegen::routes(module, &root, &state);
        }
        item.into_token_stream()
    })
}

pub fn consumer(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(item, |mut item: Item, diagnostics| {
        let consumer = parse::consumer_arguments(arguments, diagnostics);
        parse::stray_attributes(&mut item, diagnostics);
        parse::require_struct(&item, "consumer", diagnostics);
        codegen::consumer(item, &consumer)
    })
}

pub fn contract(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(item, |mut item: Item, diagnostics| {
        let contract = parse::contract(arguments, &mut item, diagnostics);
        let generated = contract.map(|contract| codegen::contract(&contract));
        quote::quote!(#item #generated)
    })
}

pub fn component(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(item, |mut item: Item, diagnostics| {
        parse::component(arguments, &mut item, diagnostics);
        codegen::with_constructor(item, Constructor::Component)
    })
}

pub fn from_state(item: TokenStream) -> TokenStream {
    expand(item, |state: DeriveInput, diagnostics| {
        codegen::state_parts(&state, &parse::state_parts(&state, diagnostics))
    })
}

pub fn constructor(item: TokenStream, constructor: Constructor) -> TokenStream {
    expand(item, |item: DeriveInput, diagnostics| {
        codegen::constructor(&item, parse::fields(&item, diagnostics).as_deref(), constructor)
    })
}

pub fn stray(attribute: &str, item: TokenStream) -> TokenStream {
    expand(item, |mut item: Item, diagnostics| {
        parse::stray_item(attribute, &mut item, diagnostics);
        item.into_token_stream()
    })
}

fn expand<T: Parse>(
    input: TokenStream,
    generate: impl FnOnce(T, &mut Diagnostics) -> TokenStream,
) -> TokenStream {
    let mut diagnostics = Diagnostics::default();
    let output = match syn::parse2(input) {
        Ok(input) => generate(input, &mut diagnostics),
        Err(error) => error.into_compile_error(),
    };
    let mut tokens = diagnostics.into_tokens();
    tokens.extend(output);
    tokens
}
