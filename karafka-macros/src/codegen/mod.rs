//! Generates code. Nothing here can fail: what could not be read is left out.

mod const_topics;
mod consumer;
mod contract;
mod route;
mod routes;
mod scope;
mod state;

use std::time::Duration;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

pub use consumer::consumer;
pub use contract::contract;
pub use routes::routes;
pub use state::{Constructor, constructor, state_parts, with_constructor};

fn duration(duration: Duration) -> TokenStream {
    let (seconds, nanoseconds) = (duration.as_secs(), duration.subsec_nanos());
    quote!(::core::time::Duration::new(#seconds, #nanoseconds))
}

/// The type, in parentheses if it could not stand bare in a predicate or before a keyword: a leading
/// `for<'a>` or `<T>` begins another kind of predicate, and a trailing `+` asks for more.
fn enclosed(ty: impl ToTokens) -> TokenStream {
    let words = Vec::from_iter(ty.to_token_stream().into_iter().map(|token| token.to_string()));
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["for" | "<", ..] | [.., "+"] => quote!((#ty)),
        _ => ty.into_token_stream(),
    }
}

/// The `#[cfg]` for all of the predicates, if there are any.
fn cfg<'a>(predicates: impl IntoIterator<Item = &'a TokenStream>) -> TokenStream {
    let predicates: Vec<_> = predicates.into_iter().collect();
    if predicates.is_empty() { TokenStream::new() } else { quote!(#[cfg(all(#(#predicates),*))]) }
}
