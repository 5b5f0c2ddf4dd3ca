//! Hands a route's tables to its `#[lookup]` fields, whose constructors get only the app's state.

use std::cell::RefCell;
use std::sync::Arc;

use super::SharedTable;
use crate::contract::Spec;

thread_local! {
    static CURRENT: RefCell<Scope> = RefCell::default();
}

/// The tables of one route.
#[derive(Clone, Default)]
pub(crate) struct Scope(pub Vec<Arc<SharedTable>>);

impl Scope {
    /// That of the route which this thread is building, for what the route builds later.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    pub fn enter<T>(&self, build: impl FnOnce() -> T) -> T {
        // A constructor may panic.
        struct Restore(Scope);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }

        let _outer = Restore(CURRENT.replace(self.clone()));
        build()
    }
}

/// Makes `build` run in the scope that is current now.
pub(crate) fn scoped<T>(
    build: impl Fn() -> T + Send + Sync + 'static,
) -> impl Fn() -> T + Send + Sync + 'static {
    let scope = Scope::current();
    move || scope.enter(&build)
}

pub(super) fn find(spec: &Spec) -> Option<Arc<SharedTable>> {
    CURRENT.with_borrow(|scope| scope.0.iter().find(|table| table.spec.is(spec)).cloned())
}
