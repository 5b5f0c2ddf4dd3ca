//! Generates code. Nothing here can fail: what could not be read is left out.

mod const_topics;
mod consumer;
mod route;
mod routes;
mod scope;
mod state;

use std::time::Duration;

use proc_macro2::TokenStream;
use quote::quote;

pub use consumer::consumer;
pub use routes::routes;
pub use state::{Constructor, constructor, state_parts, with_constructor};

fn duration(duration: Duration) -> TokenStream {
    let (seconds, nanoseconds) = (duration.as_secs(), duration.subsec_nanos());
    quote!(::core::time::Duration::new(#seconds, #nanoseconds))
}

/// The `#[cfg]` for all of the predicates, if there are any.
fn cfg<'a>(predicates: impl IntoIterator<Item = &'a TokenStream>) -> TokenStream {
    let predicates: Vec<_> = predicates.into_iter().collect();
    if predicates.is_empty() { TokenStream::new() } else { quote!(#[cfg(all(#(#predicates),*))]) }
}
