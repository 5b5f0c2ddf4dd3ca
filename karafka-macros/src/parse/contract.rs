//! Reads `#[karafka::contract]`.

use karafka_rules::{Problem, Setting, did_you_mean};
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::parse::Parser;
use syn::{Attribute, Fields, Ident, Item, Lit, LitStr, Meta};

use super::arguments::Named;
use super::attributes::Attributes;
use super::consumer::{Argument, decoded, require_struct};
use super::vocabulary::{Attr, ItemKind};
use super::{options, values};
use crate::ast::{Contract, ContractPart};
use crate::diagnostics::Diagnostics;
use crate::schema;

pub const KEYS: &[&str] = &[
    "payload",
    "key",
    "format",
    "key_format",
    "schema",
    "key_schema",
    "message",
    "key_message",
    "subject",
    "key_subject",
    "references",
];

const USAGE: &str = "#[karafka::contract(\"orders\", payload = Order)]";

/// `None` if there is no type to implement anything for.
pub fn contract(
    arguments: TokenStream,
    item: &mut Item,
    diagnostics: &mut Diagnostics,
) -> Option<Contract> {
    let whole = Ident::new("contract", Span::call_site());
    let (topic, rest) = match options::leading_value.parse2(arguments.clone()) {
        Ok((written, rest)) => {
            let topic =
                values::topic("karafka::contract", "\"orders\", ..", "ORDERS, ..", &written);
            (diagnostics.accept(written, topic), rest)
        }
        Err(_) => {
            let hint = format!("write its name first, as in `{USAGE}`");
            diagnostics.error(&whole, "a contract needs a topic", hint);
            (None, arguments)
        }
    };
    let mut named = Named::parse(rest, "contract", KEYS, USAGE, diagnostics);
    let references = named.take("references").map(|(key, it)| (key, paths(&it, diagnostics)));
    let files = references.as_ref().map_or(&[][..], |(_, files)| files);
    let has_payload = named.has("payload") || named.has("format") || named.is_garbled;
    let mut payload = part(&mut named, "payload", "", files, diagnostics);
    let key = part(&mut named, "key", "key_", files, diagnostics);
    payload.decoded.ty = payload.decoded.ty.or_else(|| named.stray_type());
    if !has_payload {
        diagnostics.error(
            &whole,
            "a contract needs its payload's type",
            "add `payload = YourType`",
        );
    }
    let is_avro = |part: &ContractPart| {
        part.schema.as_ref().is_some_and(|it| it.0.value().ends_with(".avsc"))
    };
    if let Some((key, _)) =
        references.filter(|_| !is_avro(&payload) && !is_avro(&key) && !named.is_garbled)
    {
        let hint = "remove it: a `.proto` file's imports and JSON's `$ref`s are followed";
        diagnostics.error(key, "`references` is for an Avro `schema`", hint);
    }

    require_struct(item, "contract", diagnostics);
    let (attributes, ident, generics) = match item {
        Item::Struct(item) => {
            if !matches!(item.fields, Fields::Unit) {
                let hint = format!(
                    "write just `struct {};`, and name the payload's type in `payload = ..`",
                    item.ident
                );
                diagnostics.error(&item.fields, "a contract is a unit struct", hint);
            }
            (&mut item.attrs, &item.ident, &item.generics)
        }
        // Refused, but implemented all the same so that its uses draw no error.
        Item::Enum(item) => (&mut item.attrs, &item.ident, &item.generics),
        _ => return None,
    };
    let own = Attributes::take(attributes, ItemKind::Type, diagnostics);
    for (attr, name) in own.names.iter().filter(|(attr, _)| *attr != Attr::of(Setting::Partitions))
    {
        let message =
            format!("`#[{}]` is for routes, and a contract takes only `#[declare]`", attr.name());
        diagnostics.error(name, message, "move it to the route that has `#[topic(contract = ..)]`");
    }
    if !generics.params.is_empty() {
        diagnostics.error(
            &generics.params,
            "a contract cannot be generic",
            "remove the parameters",
        );
        return None;
    }
    Some(Contract {
        ident: ident.clone(),
        description: rustdoc(attributes),
        topic,
        payload,
        key,
        declare: own.per_route.declare.map(|_| (own.options, own.per_route.topic_config)),
    })
}

/// `prefix` stands before the names of its options.
fn part(
    named: &mut Named<Argument>,
    type_key: &str,
    prefix: &str,
    references: &[LitStr],
    diagnostics: &mut Diagnostics,
) -> ContractPart {
    let decoded = decoded(named, type_key, &format!("{prefix}format"), diagnostics);
    let mut is_garbled = named.is_garbled;
    let mut text = |option: &str, example: &str| {
        let (key, value) = named.take(&format!("{prefix}{option}"))?;
        let Argument::Literal(Lit::Str(text)) = value else {
            let hint = format!("write, for example, `{key} = \"{example}\"`");
            diagnostics.error(value, format!("`{key}` takes text in quotes"), hint);
            is_garbled = true;
            return None;
        };
        Some(text)
    };
    let (path, message) = (text("schema", "schemas/order.avsc"), text("message", "shop.Order"));
    let is_proto = path.as_ref().is_some_and(|path| path.value().ends_with(".proto"));
    if let Some(message) = message.as_ref().filter(|_| !is_proto && !is_garbled) {
        let hint = format!("remove it, or add `{prefix}schema = \"path/to/file.proto\"`");
        diagnostics.error(
            message,
            format!("`{prefix}message` chooses among those of a `.proto` file"),
            hint,
        );
    }
    let schema = path.map(|path| {
        let type_name = decoded.ty.as_ref().map(|ty| ty.to_token_stream().to_string());
        let wish = schema::Wish { references, message, type_name: type_name.unwrap_or_default() };
        let read =
            schema::read(&path, &wish).map_err(|(at, problem)| diagnostics.report(at, problem));
        (path, read.ok())
    });
    let strategy = named.take(&format!("{prefix}subject")).and_then(|(_, value)| {
        let schema = schema.as_ref().and_then(|(_, schema)| schema.as_ref());
        let variant = diagnostics.accept(&value, strategy(&value, schema))?;
        Some((value.into_token_stream(), variant))
    });
    ContractPart { decoded, schema, strategy, is_garbled }
}

fn strategy(value: &Argument, schema: Option<&schema::Schema>) -> Result<&'static str, Problem> {
    match value.to_token_stream().to_string().as_str() {
        "topic" => Ok("Topic"),
        "record" | "topic_record" if schema.is_some_and(|schema| schema.name.is_empty()) => {
            Err(Problem::new(
                "this subject takes the schema's name, and the schema has none",
                "give an Avro schema a `name` or a JSON schema a `title`, or write `topic`",
            ))
        }
        "record" => Ok("Record"),
        "topic_record" => Ok("TopicRecord"),
        other => Err(Problem::new(
            "a subject is named by `topic`, `record` or `topic_record`, without quotes",
            did_you_mean(other.trim_matches('"'), &["topic", "record", "topic_record"]),
        )),
    }
}

fn paths(value: &Argument, diagnostics: &mut Diagnostics) -> Vec<LitStr> {
    let paths = match value {
        Argument::List(list) => list.elems.iter().map(|it| values::string(it).cloned()).collect(),
        Argument::Literal(Lit::Str(path)) => Some(vec![path.clone()]),
        _ => None,
    };
    let hint = "write, for example, `references = [\"schemas/money.avsc\"]`";
    let paths = paths.ok_or_else(|| Problem::new("`references` takes paths in quotes", hint));
    diagnostics.accept(value, paths).unwrap_or_default()
}

fn rustdoc(attributes: &[Attribute]) -> String {
    let text = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => {
            Some(values::string(&pair.value)?.value().trim().to_owned())
        }
        _ => None,
    };
    Vec::from_iter(attributes.iter().filter_map(text)).join("\n")
}
