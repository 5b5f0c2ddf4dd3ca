//! Reads the `config(..)` of a `#[declare]`.

use karafka_rules::declare::check_config;
use karafka_rules::{Problem, closest, quoted};
use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::{Expr, LitStr};

use super::arguments::{self, Pair};
use super::values;
use crate::ast::Property;
use crate::diagnostics::Diagnostics;

pub const CONFIG: &str = "config";

pub fn malformed_config() -> Problem {
    Problem::new(
        "`config` takes `\"name\" = value` in parentheses, with the name in quotes",
        "write, for example, `config(\"retention.ms\" = 86400000)`",
    )
}

/// Reads each `config(..)` among `tokens` into `config`, and gives the other options.
pub fn take_config(
    tokens: TokenStream,
    config: &mut Vec<Property>,
    diagnostics: &mut Diagnostics,
) -> TokenStream {
    let tokens = Vec::from_iter(tokens);
    let is_comma = |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == ',');
    let mut rest = TokenStream::new();
    for piece in tokens.split_inclusive(is_comma) {
        match piece.split_last().filter(|(last, _)| is_comma(last)).map_or(piece, |it| it.1) {
            [TokenTree::Ident(key), TokenTree::Group(list)]
                if closest(&key.to_string(), [CONFIG]).is_some() =>
            {
                if key != CONFIG {
                    let message = format!("`declare` has no option `{key}`");
                    diagnostics.error(key, message, "did you mean `config`?");
                }
                for pair in arguments::pairs(list.stream()) {
                    let setting = setting(pair, config, diagnostics);
                    config.extend(setting);
                }
            }
            _ => rest.extend(quote!(#(#piece)*)),
        }
    }
    rest
}

fn setting(
    pair: Result<Pair<LitStr, Expr>, TokenStream>,
    earlier: &[Property],
    diagnostics: &mut Diagnostics,
) -> Option<Property> {
    let Pair { key: name, value: written } =
        pair.map_err(|at| diagnostics.report(at, malformed_config())).ok()?;
    let value = diagnostics.accept(&written, values::property(&written))?;
    diagnostics.accept(&name, check_config(&name.value(), &value))?;
    if earlier.iter().any(|other| other.name.value() == name.value()) {
        let message = format!("{} is written twice", quoted(&name.value()));
        diagnostics.error(name, message, "keep one value");
        return None;
    }
    Some(Property { name, value })
}
