//! What may stand on, and under, a `#[scheduled_messages]`.

use karafka_rules::scheduler;
use quote::ToTokens;
use syn::{Fields, Ident, Item};

use super::vocabulary::{Attr, ends_in};
use crate::diagnostics::Diagnostics;

/// Reports the attributes among `names` that a scheduler cannot have.
pub fn attributes(names: &[(Attr, Ident)], diagnostics: &mut Diagnostics) {
    for (attr, name) in names {
        if *attr == Attr::Topic {
            let message = "`#[scheduled_messages]` stands in place of `#[topic]`";
            diagnostics.error(name, message, "keep one of the two");
        } else if *attr != Attr::ScheduledMessages && !attr.settings().any(scheduler::takes) {
            diagnostics.report(name, scheduler::without_option(attr.name()));
        }
    }
}

/// Reports an item that is more than a marker. Gives whether it is a plain unit struct.
pub fn marker(item: &Item, name: &Ident, diagnostics: &mut Diagnostics) -> bool {
    let mut refuse = |at: &dyn ToTokens, what: &str| {
        let message = format!("`#[scheduled_messages]` needs a unit struct, and `{name}` {what}");
        let hint = format!("write just `struct {name};`: the scheduler is built in");
        diagnostics.error(at, message, hint);
        false
    };
    let Item::Struct(item) = item else { return refuse(name, "is an alias") };
    if let Some(consumer) = item.attrs.iter().find(|it| ends_in(it, "consumer")) {
        refuse(consumer, "is a consumer")
    } else if !item.generics.params.is_empty() {
        refuse(&item.generics.params, "is generic")
    } else if matches!(item.fields, Fields::Unit) {
        true
    } else {
        refuse(&item.fields, "has a list of fields")
    }
}
