//! An Avro schema in the forms that reading and writing need.

use std::collections::HashMap;

use karafka_rules::avro::{INVALID_DECIMAL, is_name, normalized};
use serde_avro_fast::Schema;
use serde_avro_fast::schema::{
    LogicalType, Name, Record, RecordField, RegularType, SchemaError, SchemaKey, SchemaMut,
    SchemaNode,
};

use super::SchemaSource;
use super::decimal::Decimal;

pub(crate) struct AvroSchema {
    pub tree: SchemaMut,
    pub plain: Schema,
    /// The library rounds decimals, mangles some and refuses large ones. So in this schema each is
    /// a record around its bytes, which has the same encoding, and which we convert ourselves.
    wrapped: Option<Schema>,
    /// By the index of the decimal's node.
    wrappers: HashMap<usize, Wrapper>,
}

/// The record that stands for a decimal.
pub(crate) struct Wrapper {
    pub decimal: Decimal,
    /// What the library calls that decimal as a branch of a union.
    pub name: String,
    /// Its one field, whose name tells a reader the scale.
    pub field: String,
}

impl AvroSchema {
    pub(super) fn parse(source: &SchemaSource) -> Result<Self, String> {
        tree(source).and_then(Self::of).map_err(|error| error.to_string())
    }

    fn of(tree: SchemaMut) -> Result<Self, SchemaError> {
        let (mut nodes, mut wrappers) = (tree.nodes().to_vec(), HashMap::new());
        for (index, node) in tree.nodes().iter().enumerate() {
            let Some(wrapper) = Wrapper::of(node) else { continue };
            let field = RecordField::new(&wrapper.field, SchemaKey::from_idx(nodes.len()));
            nodes.push(node.type_.clone().into());
            let name = Name::from_fully_qualified_name(&wrapper.name);
            nodes[index] = Record::new(name, vec![field]).into();
            wrappers.insert(index, wrapper);
        }
        let has_decimals = !wrappers.is_empty() || tree.nodes().iter().any(is_invalid_decimal);
        let wrapped = has_decimals.then(|| SchemaMut::from_nodes(nodes).freeze()).transpose()?;
        Ok(Self { plain: tree.clone().freeze()?, tree, wrapped, wrappers })
    }

    /// `None` if it has no decimals.
    pub fn wrapped(&self) -> Option<&Schema> {
        self.wrapped.as_ref()
    }

    pub fn wrapper(&self, key: SchemaKey) -> Option<&Wrapper> {
        self.wrappers.get(&key.idx())
    }
}

impl Wrapper {
    fn of(node: &SchemaNode) -> Option<Self> {
        let (size, name) = match &node.type_ {
            RegularType::Bytes => (None, "Decimal"),
            RegularType::Fixed(fixed) => (Some(fixed.size), fixed.name.fully_qualified_name()),
            _ => return None,
        };
        let (decimal, name) = match node.logical_type.as_ref()? {
            LogicalType::Decimal(it) => {
                (Decimal::Scaled { precision: it.precision, scale: it.scale, size }, name)
            }
            LogicalType::BigDecimal if size.is_none() => (Decimal::Big, "BigDecimal"),
            _ => return None,
        };
        Some(Self { decimal, name: name.into(), field: decimal.field_name() })
    }
}

pub(crate) fn is_invalid_decimal(node: &SchemaNode) -> bool {
    node.logical_type.as_ref().is_some_and(|it| it.as_str() == INVALID_DECIMAL)
}

fn tree(source: &SchemaSource) -> Result<SchemaMut, SchemaError> {
    let own = normalized(&source.text);
    let references = source.references.iter().map(|(_, text)| normalized(text));
    if !is_name(&own) {
        return SchemaMut::from_schemata(&own, references);
    }
    // For a bare name the library takes the first reference, whichever type that defines.
    let mut tree = SchemaMut::from_schemata(&format!("[{own}]"), references)?;
    if let RegularType::Union(union) = &tree.root().type_ {
        let named = tree[union.variants[0]].clone();
        tree.nodes_mut()[0] = named;
    }
    Ok(tree)
}
