//! Numbers, durations, words and names.

use karafka_rules::{Problem, Value, ValueKind, check_topic};
use quote::ToTokens;
use syn::{Expr, ExprLit, ExprUnary, Lit, LitStr, UnOp};

use crate::ast::Topic;

pub fn string(value: &Expr) -> Option<&LitStr> {
    match value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text),
        Expr::Group(group) => string(&group.expr),
        _ => None,
    }
}

/// A number in decimal digits. One with a suffix, such as `10s`, is none.
fn number(value: &Expr) -> Option<String> {
    match value {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) if number.suffix().is_empty() => {
            Some(number.base10_digits().to_owned())
        }
        Expr::Lit(ExprLit { lit: Lit::Float(number), .. }) if number.suffix().is_empty() => {
            Some(number.base10_digits().to_owned())
        }
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => {
            Some(format!("-{}", number(expr)?))
        }
        Expr::Group(group) => number(&group.expr),
        _ => None,
    }
}

fn word(value: &Expr) -> Option<String> {
    match value {
        Expr::Path(path) => path.path.get_ident().map(ToString::to_string),
        Expr::Lit(ExprLit { lit: Lit::Bool(flag), .. }) => Some(flag.value.to_string()),
        Expr::Group(group) => word(&group.expr),
        _ => None,
    }
}

/// The value of the option `name`, of which `example` is a valid one.
pub fn of_kind(kind: ValueKind, name: &str, example: &str, value: &Expr) -> Result<Value, Problem> {
    let (text, expected) = match kind {
        ValueKind::Count(..) => (number(value), "a literal number".into()),
        ValueKind::Duration(..) => {
            (string(value).map(LitStr::value), "a duration in quotes".into())
        }
        ValueKind::Waits => (None, "durations in quotes, with commas between".into()),
        ValueKind::Topic | ValueKind::Zone => {
            (string(value).map(LitStr::value), "a name in quotes".into())
        }
        ValueKind::Cron => (string(value).map(LitStr::value), "an expression in quotes".into()),
        ValueKind::OneOf(_) => (word(value), format!("{kind}, without quotes")),
    };
    if let Some(text) = text {
        return kind.parse(name, &text);
    }
    // Often only the quotes are wrong.
    let meant = string(value).map_or_else(|| value.to_token_stream().to_string(), LitStr::value);
    let hint = match kind.parse(name, &meant) {
        Ok(meant @ (Value::Duration(_) | Value::Text(_))) => format!("write `\"{meant}\"`"),
        Ok(meant) => format!("write `{meant}`"),
        Err(_) => format!("write, for example, `{example}`"),
    };
    Err(Problem::new(format!("`{name}` takes {expected}"), hint))
}

/// The topic in `attribute`. `literal` and `constant` are examples.
pub fn topic(
    attribute: &str,
    literal: &str,
    constant: &str,
    value: &Expr,
) -> Result<Topic, Problem> {
    match (string(value), value) {
        (Some(name), _) => check_topic(&name.value()).map(|()| Topic::Literal(name.clone())),
        (None, Expr::Path(_) | Expr::Macro(_)) => Ok(Topic::Const(Box::new(value.clone()))),
        (None, _) => Err(Problem::new(
            format!("`{attribute}` takes a name in quotes, or a `const` of type `&str`"),
            format!(
                "write, for example, `#[{attribute}({literal})]` or `#[{attribute}({constant})]`"
            ),
        )),
    }
}

/// The value of a librdkafka property, as the text that librdkafka reads.
pub fn property(value: &Expr) -> Result<String, Problem> {
    match value {
        Expr::Lit(ExprLit { lit: Lit::Bool(flag), .. }) => Ok(flag.value.to_string()),
        Expr::Group(group) => property(&group.expr),
        _ => string(value).map(LitStr::value).or_else(|| number(value)).ok_or_else(|| {
            Problem::new(
                "a property's value is a string, a plain number, `true` or `false`",
                "write a literal; a value that is known only at run time belongs in the settings",
            )
        }),
    }
}
