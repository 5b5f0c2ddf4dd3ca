//! Makes up a value of a JSON Schema, and checks the form of one against it.
//!
//! It knows the keywords that say which fields there are, and of what type. Limits on values, such
//! as a `pattern`, are no matter of a Rust type.

use serde_json::{Map, Value, json};

use super::{Choices, Place};
use crate::schema::SchemaSource;

pub(super) struct JsonSchema {
    /// The schema itself, without a name, and then its references.
    files: Vec<(String, Value)>,
}

/// A part of a schema, with the file that its `$ref`s start from.
#[derive(Clone, Copy)]
struct Node<'a> {
    file: &'a Value,
    value: &'a Value,
}

impl<'a> Node<'a> {
    fn at(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    fn list(self, keyword: &str) -> &'a [Value] {
        match &self.value[keyword] {
            Value::Array(all) => all,
            Value::Null => &[],
            one => std::slice::from_ref(one),
        }
    }

    fn branches(self) -> &'a [Value] {
        Some(self.list("oneOf")).filter(|it| !it.is_empty()).unwrap_or(self.list("anyOf"))
    }

    fn requires(self, field: &str) -> bool {
        self.list("required").iter().any(|name| name == field)
    }
}

impl JsonSchema {
    pub fn of(source: &SchemaSource) -> Result<Self, String> {
        let texts = [("", &source.text)]
            .into_iter()
            .chain(source.references.iter().map(|it| (&*it.0, &it.1)));
        let files = texts.map(|(name, text)| Ok((name.into(), serde_json::from_str(text)?)));
        Ok(Self { files: files.collect::<serde_json::Result<_>>().map_err(|it| it.to_string())? })
    }

    fn root(&self) -> Node<'_> {
        Node { file: &self.files[0].1, value: &self.files[0].1 }
    }

    fn referred<'a>(&'a self, node: Node<'a>) -> Option<Node<'a>> {
        let reference = node.value["$ref"].as_str()?;
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let file = match name {
            "" => node.file,
            _ => &self.files.iter().find(|(known, _)| known == name)?.1,
        };
        Some(Node { file, value: file.pointer(pointer)? })
    }

    pub fn sample(&self, choices: &mut Choices) -> Vec<u8> {
        self.value(self.root(), Place::ROOT, choices).to_string().into_bytes()
    }

    fn value<'a>(&'a self, node: Node<'a>, place: Place<'a>, choices: &mut Choices) -> Value {
        let must_end = choices.must_end(place.depth);
        if place.depth > 32 || choices.values > 100_000 {
            return Value::Null;
        }
        let deeper = place.in_field(place.field);
        if let Some(referred) = self.referred(node) {
            return self.value(referred, deeper, choices);
        }
        let listed = node.value.get("const").map_or(node.list("enum"), std::slice::from_ref);
        if !listed.is_empty() {
            return listed[choices.pick(listed.len(), place.within)].clone();
        }
        let (branches, types) = (node.branches(), node.list("type"));
        let branch = branches.get(choices.pick(branches.len(), place.within));
        let kind = types.get(choices.pick(types.len(), place.within)).and_then(Value::as_str);
        let place = place.in_branch(types.len());
        let own = match kind.or(node.value.get("properties").map(|_| "object")) {
            Some("object") => self.object(node, place, must_end, choices),
            Some("array") if must_end => json!([]),
            Some("array") => json!([self.value(node.at(&node.value["items"]), deeper, choices)]),
            Some("string") => choices.text(place.field).into(),
            Some("integer") => 1.into(),
            Some("number") => 1.5.into(),
            Some("boolean") => true.into(),
            _ => Value::Null,
        };
        node.list("allOf").iter().chain(branch).fold(own, |own, part| {
            match (own, self.value(node.at(part), deeper.in_branch(branches.len()), choices)) {
                (Value::Object(own), Value::Object(more)) => own.into_iter().chain(more).collect(),
                (Value::Null, more) => more,
                (own, _) => own,
            }
        })
    }

    /// Every other round leaves out the fields that are not required.
    fn object<'a>(
        &'a self,
        node: Node<'a>,
        place: Place<'a>,
        must_end: bool,
        choices: &mut Choices,
    ) -> Value {
        let is_full = choices.pick(2, place.within) == 0 && !must_end;
        let fields = node.value["properties"].as_object().into_iter().flatten();
        let fields = fields.filter(|(name, _)| is_full || node.requires(name));
        let value = |(name, it): (&'a String, _)| {
            (name.clone(), self.value(node.at(it), place.in_branch(2).in_field(name), choices))
        };
        Map::from_iter(fields.map(value)).into()
    }

    /// What is wrong with the form of `json`, if anything.
    pub fn misfit(&self, json: &[u8]) -> Option<String> {
        self.check(self.root(), &serde_json::from_slice(json).ok()?, Place::ROOT).err()
    }

    fn check<'a>(
        &'a self,
        node: Node<'a>,
        value: &'a Value,
        place: Place<'a>,
    ) -> Result<(), String> {
        let (field, deeper) = (place.field, place.in_field(place.field));
        if place.depth > 32 {
            return Ok(());
        }
        let parts = node.list("allOf").iter().map(|it| node.at(it)).chain(self.referred(node));
        parts.into_iter().try_for_each(|part| self.check(part, value, deeper))?;
        let branches = node.branches().iter().map(|it| self.check(node.at(it), value, deeper));
        branches.reduce(Result::or).unwrap_or(Ok(()))?;

        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if number.as_f64().is_some_and(|it| it.fract() == 0.0) => {
                "integer"
            }
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        let types = node.list("type");
        if !types.is_empty()
            && !types.iter().any(|it| it == kind || it == "number" && kind == "integer")
        {
            return Err(format!("it writes `{field}` as {kind}, which the schema does not allow"));
        }
        for item in value.as_array().into_iter().flatten() {
            self.check(node.at(&node.value["items"]), item, deeper)?;
        }
        let Some(object) = value.as_object() else { return Ok(()) };
        let mut required = node.list("required").iter().filter_map(Value::as_str);
        if let Some(name) = required.find(|name| !object.contains_key(*name)) {
            return Err(format!("it does not write the required field `{name}`"));
        }
        object.iter().try_for_each(|(name, value)| match node.value["properties"].get(name) {
            Some(property) => self.check(node.at(property), value, place.in_field(name)),
            None if node.value["additionalProperties"] == false => {
                Err(format!("it writes the field `{name}`, which the schema does not allow"))
            }
            None => Ok(()),
        })
    }
}
