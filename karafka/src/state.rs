//! Dependencies that come from the app's state.

use std::any::Any;

/// A value that can be taken from the app's state `S`: a `#[state]` field, a format, a filter or
/// a middleware.
///
/// A state that is `Clone` provides itself. `#[derive(FromState)]` on a state struct provides each
/// of its fields, and `#[karafka::component]` builds a struct from what the state provides.
///
/// ```
/// use karafka::FromState;
///
/// #[derive(Clone)]
/// struct Currency(&'static str);
///
/// #[derive(FromState)]
/// struct Shop {
///     currency: Currency,
/// }
///
/// let shop = Shop { currency: Currency("EUR") };
/// assert_eq!(Currency::from_state(&shop).0, "EUR");
/// ```
#[diagnostic::on_unimplemented(
    message = "the state `{S}` does not provide `{Self}`",
    label = "needs `{Self}` from the state",
    note = "name a state with `#[karafka::routes(state = ..)]`: `{Self}` itself if it is `Clone`, \
            or a `#[derive(FromState)]` struct with a field of that type",
    note = "a format, filter or middleware that is no part of the state needs `#[karafka::component]`"
)]
pub trait FromState<S> {
    /// Takes the value from `state`.
    fn from_state(state: &S) -> Self;

    /// Lists the tables of its `#[lookup]` fields.
    #[doc(hidden)]
    fn dependencies(_: &mut Dependencies) {}
}

/// What the parts of a route need from the runtime, beside the app's state.
#[derive(Debug, Default)]
pub struct Dependencies(Vec<Box<dyn Any + Send + Sync>>);

impl Dependencies {
    pub(crate) fn add(&mut self, dependency: impl Any + Send + Sync) {
        self.0.push(Box::new(dependency));
    }

    pub(crate) fn of_type<T: Any>(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(|dependency| dependency.downcast_ref())
    }
}

#[diagnostic::do_not_recommend]
impl<S: Clone> FromState<S> for S {
    fn from_state(state: &S) -> Self {
        state.clone()
    }
}

/// `Default`, for a field without `#[state]`. Since the bound names the state, the compiler checks
/// it only where a constructor is used.
#[diagnostic::on_unimplemented(
    message = "a field of type `{Self}` has no value to start with",
    label = "has a field that is not `Default`",
    note = "write `#[state]` on the field to take it from the app's state, implement `Default` \
            for `{Self}`, or build the consumer with `#[init(|state| ...)]` on its route"
)]
pub trait DefaultField<S> {
    /// The field's first value.
    fn default_field() -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Default, S> DefaultField<S> for T {
    fn default_field() -> Self {
        Self::default()
    }
}
