//! Turns a table's records into rows. It is the only part of a load that knows the contract's types.

use std::hash::{Hash, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::SharedTable;
use super::rows::{Origin, Rows, Size, Writer};
use crate::chunk::Run;
use crate::contract::Spec;
use crate::error::{Error, Result};
use crate::format::{BorrowedRaw, DecodeError, Deserializer, Part};
use crate::schema::Registry;
use crate::state::FromState;
use crate::sync::BoxFuture;
use crate::text::panic_message;

/// One load of a table, with its types erased.
pub(super) trait Load: Send {
    /// Writes the run's records, and adds those that do not decode to `bad`. After an error, which
    /// is no record's fault, `run` has the ones that are left.
    fn apply<'a>(
        &'a mut self,
        run: &'a mut Run,
        registry: Option<&'a Arc<Registry>>,
        bad: &'a mut Vec<DecodeError>,
    ) -> BoxFuture<'a, Result>;

    fn publish(&mut self);

    fn size(&self) -> Size;
}

pub(super) fn table<K, V, KF, VF>(spec: &'static Spec) -> SharedTable
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    KF: Deserializer<K> + FromState<()>,
    VF: Deserializer<V> + FromState<()>,
{
    let rows = Rows::<K, V>::new(RandomState::new());
    SharedTable::new(spec, rows.clone(), move || {
        let (key_format, format) = (KF::from_state(&()), VF::from_state(&()));
        // This tells the formats which Protobuf messages to expect.
        let formats = [format.writer_schemas(), key_format.writer_schemas()];
        for (schemas, part) in formats.into_iter().zip(spec.parts()) {
            if let Some((schemas, schema)) = schemas.zip(part.schema) {
                schemas.message.get_or_init(|| schema.name);
            }
        }
        Box::new(TypedLoad { writer: Writer::new(rows.clone()), key_format, format })
    })
}

struct TypedLoad<K, V, KF, VF> {
    writer: Writer<K, V>,
    key_format: KF,
    format: VF,
}

impl<K, V, KF, VF> Load for TypedLoad<K, V, KF, VF>
where
    K: Hash + Eq + Send + Sync,
    V: Send + Sync,
    KF: Deserializer<K>,
    VF: Deserializer<V>,
{
    fn apply<'a>(
        &'a mut self,
        run: &'a mut Run,
        registry: Option<&'a Arc<Registry>>,
        bad: &'a mut Vec<DecodeError>,
    ) -> BoxFuture<'a, Result> {
        Box::pin(async move {
            fetch_schemas(&self.key_format, run, Part::Key, registry).await?;
            fetch_schemas(&self.format, run, Part::Payload, registry).await?;
            for index in run.indices.clone() {
                run.indices.start = index;
                let raw = |part| BorrowedRaw { chunk: &run.chunk, index, part };
                let record = run.chunk.get(index);
                let key = match record.key {
                    Some(_) => decode(&self.key_format, raw(Part::Key), registry).await?,
                    None => Err(DecodeError::new(raw(Part::Key), "it is null".into())),
                };
                let Ok(key) = key.map_err(|error| bad.push(error)) else { continue };
                // A payload that does not decode deletes its key, whose older value is out of date.
                let value = match record.value {
                    Some(_) => (decode(&self.format, raw(Part::Payload), registry).await?)
                        .map_err(|error| bad.push(error))
                        .ok(),
                    None => None,
                };
                let origin = Origin {
                    timestamp: record.timestamp,
                    partition: run.chunk.partition().partition(),
                    bytes: (record.bytes() - record.headers.len()) as u32,
                };
                self.writer.write(key, value, origin);
            }
            Ok(())
        })
    }

    fn publish(&mut self) {
        self.writer.publish();
    }

    fn size(&self) -> Size {
        self.writer.size()
    }
}

async fn fetch_schemas<T, F: Deserializer<T>>(
    format: &F,
    run: &Run,
    part: Part,
    registry: Option<&Arc<Registry>>,
) -> Result {
    let Some((kind, schemas)) = F::FRAMING.zip(format.writer_schemas()) else { return Ok(()) };
    let registry = registry
        .ok_or_else(|| format!("reading {kind} needs the setting `schema_registry.url`"))?;
    schemas.resolve(registry, kind, std::slice::from_ref(run), part == Part::Key).await
}

/// The inner error is the record's fault. The outer one is not, and calls for another try.
async fn decode<T, F: Deserializer<T>>(
    format: &F,
    raw: BorrowedRaw<'_>,
    registry: Option<&Arc<Registry>>,
) -> Result<Result<T, DecodeError>> {
    if F::PREPARES
        && let Err(error) = format.prepare(&raw.for_prepare(registry)).await
    {
        return if error.is_permanent() {
            Ok(Err(DecodeError::new(raw, error)))
        } else {
            Err(error)
        };
    }
    let decoded = catch_unwind(AssertUnwindSafe(|| format.decode_borrowed(raw)))
        .unwrap_or_else(|panic| Err(Error::from(format!("panicked: {}", panic_message(&*panic)))));
    match decoded {
        Err(error) if error.is_transient() => Err(error),
        decoded => Ok(decoded.map_err(|error| DecodeError::new(raw, error))),
    }
}
