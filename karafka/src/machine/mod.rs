//! State machines without I/O.

/// One stretch of an assignment between seeks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Epoch(u64);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Requests {
    pub pause: Option<std::time::Duration>,
    pub seek: Option<Target>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Offset(i64),
    Time(i64),
    End,
}
