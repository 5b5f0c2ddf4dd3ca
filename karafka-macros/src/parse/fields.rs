//! Reads the fields of consumers, components and state structs.

use quote::ToTokens;
use syn::{Attribute, Data, DeriveInput, Ident, Member, Meta, Type};

use crate::ast::{Field, FieldSource};
use crate::diagnostics::Diagnostics;

pub const STATE: &str = "state";
pub const LOOKUP: &str = "lookup";
pub const SKIP: &str = "skip";

/// The fields of a consumer or a component, or `None` if it is no struct.
pub fn fields<'a>(item: &'a DeriveInput, diagnostics: &mut Diagnostics) -> Option<Vec<Field<'a>>> {
    for attribute in named(&item.attrs, STATE) {
        let hint = "move it to the field that comes from the app's state";
        diagnostics.error(attribute.path(), "`#[state]` cannot stand here", hint);
    }
    for attribute in named(&item.attrs, LOOKUP) {
        let hint = "move it to a field of the type `Table<YourContract>`";
        diagnostics.error(attribute.path(), "`#[lookup]` cannot stand here", hint);
    }
    let Data::Struct(data) = &item.data else { return None };
    let fields = data.fields.iter().zip(data.fields.members()).map(|(field, member)| {
        let mut is_from_state = false;
        for attribute in named(&field.attrs, STATE) {
            if is_from_state {
                diagnostics.error(
                    attribute.path(),
                    "`#[state]` is written twice",
                    "keep one of them",
                );
            } else if !matches!(attribute.meta, Meta::Path(_)) {
                let hint = "write `#[state]`; the field's type chooses the value";
                diagnostics.error(&attribute.meta, "`state` takes no arguments", hint);
            }
            is_from_state = true;
        }
        let mut source = if is_from_state { FieldSource::State } else { FieldSource::Default };
        for attribute in named(&field.attrs, LOOKUP) {
            let message = match source {
                FieldSource::State => Some("a field has `#[state]` or `#[lookup]`, and not both"),
                FieldSource::Lookup => Some("`#[lookup]` is written twice"),
                FieldSource::Default => None,
            };
            if let Some(message) = message {
                diagnostics.error(attribute.path(), message, "keep one of them");
            } else if !matches!(attribute.meta, Meta::Path(_)) {
                let hint =
                    "write `#[lookup]`; the field's type, `Table<YourContract>`, names the topic";
                diagnostics.error(&attribute.meta, "`lookup` takes no arguments", hint);
            }
            source = FieldSource::Lookup;
        }
        Field { member, ty: &field.ty, source }
    });
    Some(fields.collect())
}

/// The fields that a `#[derive(FromState)]` struct offers.
pub fn state_parts<'a>(
    state: &'a DeriveInput,
    diagnostics: &mut Diagnostics,
) -> Vec<(Member, &'a Type)> {
    let Data::Struct(data) = &state.data else {
        let hint = "make the state a struct, or write `impl FromState<YourState> for Part` by hand";
        diagnostics.error(&state.ident, "`FromState` can be derived only for a struct", hint);
        return Vec::new();
    };
    for attribute in named(&state.attrs, "from_state") {
        let hint = "write `#[from_state(skip)]` on a field";
        diagnostics.error(attribute.path(), "`#[from_state]` cannot stand here", hint);
    }
    let spelling = |ty: &Type| ty.to_token_stream().to_string();
    let mut parts: Vec<(Member, &Type)> = Vec::new();
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        if is_skipped(&field.attrs, diagnostics) {
            continue;
        }
        let ty = spelling(&field.ty);
        if let Some((twin, _)) = parts.iter().find(|(_, other)| spelling(other) == ty) {
            diagnostics.error(
                &field.ty,
                format!(
                    "the field `{}` has this type too, and `#[state]` chooses by type",
                    twin.to_token_stream()
                ),
                "wrap one in a struct of its own, or write `#[from_state(skip)]` on it",
            );
        } else if state.generics.type_params().any(|parameter| parameter.ident == ty) {
            diagnostics.error(
                &field.ty,
                "a field whose type is a bare parameter cannot be offered",
                format!("wrap it, as in `Arc<{ty}>`, or write `#[from_state(skip)]` on it"),
            );
        } else {
            parts.push((member, &field.ty));
        }
    }
    parts
}

fn is_skipped(attributes: &[Attribute], diagnostics: &mut Diagnostics) -> bool {
    let mut is_skipped = false;
    for attribute in named(attributes, "from_state") {
        if !attribute.parse_args::<Ident>().is_ok_and(|word| word == SKIP) {
            let hint = "write `#[from_state(skip)]`";
            diagnostics.error(&attribute.meta, "`from_state` takes only `skip`", hint);
        }
        is_skipped = true;
    }
    is_skipped
}

fn named<'a>(attributes: &'a [Attribute], name: &'a str) -> impl Iterator<Item = &'a Attribute> {
    attributes.iter().filter(move |attribute| attribute.path().is_ident(name))
}
