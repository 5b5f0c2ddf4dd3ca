//! Lists of `key = value`, and the single arguments of attributes.

use karafka_rules::{closest, did_you_mean};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Attribute, Expr, Ident, Meta, Token, Type};

use crate::diagnostics::Diagnostics;

/// One `key = value` of a list.
pub struct Pair<K, V> {
    pub key: K,
    pub value: V,
}

/// Splits a list into its pairs. A piece that is no pair comes back as its tokens.
pub fn pairs<K: Parse, V: Parse>(tokens: TokenStream) -> Vec<Result<Pair<K, V>, TokenStream>> {
    let mut pairs = Vec::new();
    let parser = |input: ParseStream<'_>| {
        while !input.is_empty() {
            let attempt = input.fork();
            match pair(&attempt) {
                Ok(pair) => {
                    input.advance_to(&attempt);
                    pairs.push(Ok(pair));
                }
                Err(_) => pairs.push(Err(skip_to_next_pair(input)?)),
            }
            input.parse::<Option<Token![,]>>()?;
        }
        Ok(())
    };
    // What is left over inside a value's own brackets is noticed only at the end.
    if parser.parse2(tokens.clone()).is_err() {
        pairs.push(Err(tokens));
    }
    pairs
}

fn pair<K: Parse, V: Parse>(input: ParseStream<'_>) -> syn::Result<Pair<K, V>> {
    let key = input.parse()?;
    input.parse::<Token![=]>()?;
    let value = input.parse()?;
    if input.is_empty() || input.peek(Token![,]) {
        Ok(Pair { key, value })
    } else {
        Err(input.error("expected `,`"))
    }
}

fn skip_to_next_pair(input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let mut skipped = TokenStream::from(input.parse::<TokenTree>()?);
    while !(input.is_empty() || input.peek(Token![,]) && input.peek3(Token![=])) {
        input.parse::<TokenTree>()?.to_tokens(&mut skipped);
    }
    Ok(skipped)
}

/// An identifier that may be a keyword, so that `type = T` is an unknown option like any other.
struct Key(Ident);

impl Parse for Key {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        Ident::parse_any(input).map(Self)
    }
}

/// The options of an attribute, by name.
pub struct Named<V> {
    found: Vec<(&'static str, Ident, V)>,
    /// Set if a piece could not be read, and so may have been meant as any missing option.
    pub is_garbled: bool,
    /// The values in such pieces.
    strays: Vec<V>,
}

impl<V: Parse + ToTokens> Named<V> {
    /// `usage` is an example of the whole attribute.
    pub fn parse(
        tokens: TokenStream,
        attribute: &str,
        keys: &[&'static str],
        usage: &str,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let mut named = Self { found: Vec::new(), is_garbled: false, strays: Vec::new() };
        for pair in pairs::<Key, V>(tokens) {
            let Pair { key: Key(ident), value } = match pair {
                Ok(pair) => pair,
                Err(piece) => {
                    named.strays.extend(syn::parse2(piece.clone()));
                    let message =
                        format!("`{attribute}` takes `option = value`, with commas between");
                    diagnostics.error(piece, message, format!("write, for example, `{usage}`"));
                    named.is_garbled = true;
                    continue;
                }
            };
            let written = ident.to_string();
            let key = closest(&written, keys.iter().copied());
            let is_repeat = named.found.iter().any(|(other, ..)| Some(*other) == key);
            if key != Some(&written) {
                let message = format!("`{attribute}` has no option `{written}`");
                diagnostics.error(&ident, message, did_you_mean(&written, keys));
            } else if is_repeat {
                diagnostics.error(
                    &ident,
                    format!("`{written}` is written twice"),
                    "keep one value",
                );
            }
            match key {
                Some(key) if !is_repeat => named.found.push((key, ident, value)),
                Some(_) => {}
                None => {
                    named.is_garbled = true;
                    named.strays.push(value);
                }
            }
        }
        named
    }

    /// A type that was written without its key, or with an unknown one. Taking it for the type that
    /// is missing spares the errors that would follow from a default.
    pub fn stray_type(&self) -> Option<Type> {
        self.strays
            .iter()
            .map(ToTokens::to_token_stream)
            .filter(|tokens| tokens.to_string().contains(char::is_uppercase))
            .find_map(|tokens| syn::parse2(tokens).ok())
    }

    pub fn has(&self, key: &str) -> bool {
        self.found.iter().any(|(other, ..)| *other == key)
    }

    pub fn take(&mut self, key: &str) -> Option<(Ident, V)> {
        let index = self.found.iter().position(|(other, ..)| *other == key)?;
        let (_, ident, value) = self.found.remove(index);
        Some((ident, value))
    }
}

/// What stands between an attribute's parentheses, which may not be nothing.
pub fn of(
    attribute: &Attribute,
    usage: &str,
    diagnostics: &mut Diagnostics,
) -> Option<TokenStream> {
    match &attribute.meta {
        Meta::List(list) if !list.tokens.is_empty() => Some(list.tokens.clone()),
        meta => {
            let message =
                format!("`{}` needs arguments in parentheses", meta.path().to_token_stream());
            diagnostics.error(meta, message, format!("write, for example, `{usage}`"));
            None
        }
    }
}

/// Reports the arguments of an attribute that takes none.
pub fn none(attribute: &Attribute, usage: &str, diagnostics: &mut Diagnostics) {
    let at = match &attribute.meta {
        Meta::Path(_) => return,
        Meta::List(list) if list.tokens.is_empty() => list.to_token_stream(),
        Meta::List(list) => list.tokens.clone(),
        Meta::NameValue(pair) => pair.value.to_token_stream(),
    };
    let message = format!("`{}` takes no arguments", attribute.path().to_token_stream());
    diagnostics.error(at, message, format!("write just `{usage}`"));
}

/// The only argument of an attribute.
pub fn single(attribute: &Attribute, usage: &str, diagnostics: &mut Diagnostics) -> Option<Expr> {
    let tokens = of(attribute, usage, diagnostics)?;
    let parser = |input: ParseStream<'_>| {
        let value: Expr = input.parse()?;
        input.parse::<Option<Token![,]>>()?;
        Ok(value)
    };
    match parser.parse2(tokens.clone()) {
        Ok(value) if !matches!(value, Expr::Assign(_)) => Some(ungroup(value)),
        _ => {
            let message = format!("`{}` takes a single value", attribute.path().to_token_stream());
            diagnostics.error(tokens, message, format!("write, for example, `{usage}`"));
            None
        }
    }
}

/// Removes the invisible brackets around a value that came through a `macro_rules!`.
pub fn ungroup(mut value: Expr) -> Expr {
    while let Expr::Group(group) = value {
        value = *group.expr;
    }
    value
}
