//! What users hold of a lookup table.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::rows::Rows;
use super::{Phase, SharedTable, Wanted, decoding, scope};
use crate::contract::Contract;
use crate::error::{Error, Result};
use crate::format::Deserializer;
use crate::state::{Dependencies, FromState};

/// The latest payload of each key of the contract `C`'s topic, in this process's memory.
///
/// A consumer, a task or another component gets one in a field with `#[lookup]`, and other code
/// from [`AppHandle::table`](crate::AppHandle::table). All of them, and their clones, share one
/// copy of the rows.
pub struct Table<C: Contract> {
    rows: Arc<Rows<C::Key, C::Payload>>,
    shared: Arc<SharedTable>,
}

impl<C: Lookup> Table<C> {
    pub(crate) fn new(shared: Arc<SharedTable>) -> Self {
        let rows = shared.rows.clone().downcast().expect("a table is filed under its contract");
        Self { rows, shared }
    }

    /// The value of a `#[lookup]` field, for the function of an `#[init]`.
    ///
    /// # Panics
    ///
    /// Unless the runtime is building a part of a route that has this table: through a `#[lookup]`
    /// field of its consumer, or through [`Route::lookup`](crate::routing::Route::lookup).
    #[track_caller]
    pub fn of_route() -> Self {
        let Some(shared) = scope::find(C::spec()) else {
            panic!(
                "the table `{0}` is asked for outside a route that has it; give the route's \
                 consumer a `#[lookup]` field, or call `Route::lookup::<{0}>()`",
                C::spec().name
            );
        };
        Self::new(shared)
    }

    /// The key's row. It is `None` for a key that was never written, was deleted, or whose latest
    /// record does not decode, and for every key until the table has first loaded.
    #[inline]
    pub fn get<Q>(&self, key: &Q) -> Option<Arc<C::Payload>>
    where
        C::Key: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.rows.get(key)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it holds its whole topic, and follows it.
    pub fn is_loaded(&self) -> bool {
        self.shared.is_loaded()
    }

    /// Waits until it [is loaded](Self::is_loaded). Routes do that by themselves.
    ///
    /// It fails if the table has outgrown its `max_size`, or the app has stopped.
    pub async fn loaded(&self) -> Result {
        let name = C::spec().name;
        match self.shared.wait_for(|status| status.phase != Phase::Loading).await {
            Phase::TooLarge => {
                Err(Error::transient(format!("the table `{name}` has outgrown its `max_size`")))
            }
            Phase::Stopped => {
                Err(Error::transient(format!("the app of the table `{name}` has stopped")))
            }
            Phase::Loading | Phase::Loaded => Ok(()),
        }
    }
}

impl<C: Contract> Clone for Table<C> {
    fn clone(&self) -> Self {
        Self { rows: self.rows.clone(), shared: self.shared.clone() }
    }
}

/// Leaves out the rows, which may be confidential.
impl<C: Contract> fmt::Debug for Table<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(C::spec()).finish()
    }
}

/// A [`Contract`] that can be a [`Table`]. The compiler implements it where keys are `Hash` and
/// `Eq`, and the formats can decode without the app's state.
pub trait Lookup: Contract<Key: Hash + Eq + Send + Sync, Payload: Send + Sync> {
    #[doc(hidden)]
    fn wanted() -> Wanted;
}

impl<C: Contract> Lookup for C
where
    C::Key: Hash + Eq + Send + Sync,
    C::Payload: Send + Sync,
    C::Format: Deserializer<C::Payload> + FromState<()>,
    C::KeyFormat: Deserializer<C::Key> + FromState<()>,
{
    fn wanted() -> Wanted {
        const { assert!(size_of::<C::Key>() > 0, "a table's contract needs `key = YourType`") };
        let new = decoding::table::<C::Key, C::Payload, C::KeyFormat, C::Format>;
        Wanted { spec: C::spec(), new }
    }
}

/// The type of a `#[lookup]` field.
#[diagnostic::on_unimplemented(
    message = "a `#[lookup]` field cannot have the type `{Self}`",
    label = "not a table",
    note = "write `Table<YourContract>`, for a contract whose key is `Hash` and `Eq`, and whose \
            formats can decode its types"
)]
pub trait LookupField {
    /// False for a contract without `key`.
    const HAS_KEY: bool;

    /// Lists its table.
    fn dependencies(found: &mut Dependencies);

    /// The field's value.
    fn of_route() -> Self;
}

#[diagnostic::do_not_recommend]
impl<C: Lookup> LookupField for Table<C> {
    const HAS_KEY: bool = size_of::<C::Key>() > 0;

    fn dependencies(found: &mut Dependencies) {
        found.add(C::wanted());
    }

    fn of_route() -> Self {
        Self::of_route()
    }
}

/// A consumer's own `#[lookup]` fields, which count however it is built.
pub trait LookupFields {
    /// Lists their tables.
    fn dependencies(_: &mut Dependencies) {}
}
