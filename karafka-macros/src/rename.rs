//! Lets generated code find karafka where a user's manifest gives it another name.

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Group, Ident, TokenStream, TokenTree};

const NAME: &str = "karafka";

/// Rewrites each path that begins with `::karafka`.
pub(crate) fn follow_manifest(tokens: TokenStream) -> TokenStream {
    match crate_name(NAME) {
        Ok(FoundCrate::Name(name)) if name != NAME => renamed(tokens, &name),
        _ => tokens,
    }
}

fn renamed(tokens: TokenStream, name: &str) -> TokenStream {
    let mut output = Vec::new();
    for token in tokens {
        output.push(match token {
            TokenTree::Ident(ident) if ident == NAME && begins_path(&output) => {
                Ident::new(name, ident.span()).into()
            }
            TokenTree::Group(old) => {
                let mut new = Group::new(old.delimiter(), renamed(old.stream(), name));
                new.set_span(old.span());
                new.into()
            }
            other => other,
        });
    }
    output.into_iter().collect()
}

/// Whether these tokens end in a `::` that continues no path.
fn begins_path(before: &[TokenTree]) -> bool {
    let is_colon = |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == ':');
    let is_segment = |token: &TokenTree| {
        ["crate", "self", "super"].contains(&&*token.to_string())
            || syn::parse2::<syn::Ident>(token.clone().into()).is_ok()
    };
    matches!(before, [rest @ .., a, b] if is_colon(a) && is_colon(b) && !rest.last().is_some_and(is_segment))
}
