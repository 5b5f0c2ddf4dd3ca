//! The attribute macros of karafka. Use them through that crate, which has their manual.
//!
//! Each macro reads its input (`parse`), applies the rules (`check`) and then generates code
//! (`codegen`), whatever mistakes it found: an item that vanished would bring errors of its own,
//! and end completion in the editor. Questions about types are left to the compiler.

mod ast;
mod check;
mod codegen;
mod diagnostics;
mod expand;
#[cfg(test)]
mod fuzzing;
mod parse;
mod rename;
mod schema;

use proc_macro::TokenStream;

use crate::codegen::Constructor;

/// Turns an inline module into a route table, and adds `pub fn routes() -> Routes<State>` to it.
///
/// `state = T` names the app's state, as it is known where the attribute is written. Without it
/// the state is `()`.
///
/// | on a module | |
/// |---|---|
/// | `#[consumer_group("id")]` | Required around every route. |
/// | `#[subscription_group("name")]` | Its topics get a connection of their own. |
/// | `#[cluster("name")]` | Next to `#[consumer_group]`: the group is on this cluster of the settings. |
/// | `#[kafka("name" = value)]` | librdkafka properties for the group's connections. |
/// | `#[multiplexing(max = 4, min = 1, boot = 2, scale_delay = "60s")]` | Several connections for each subscription group. Unless written, `min` is `max`, and `boot` half of `max` and at least `min`. |
///
/// | on a consumer struct, or an alias of one | |
/// |---|---|
/// | `#[topic("orders")]`, `#[topic(ORDERS)]` | Makes it a route. |
/// | `#[topic(pattern = "orders\\..+")]` | Makes it the route of each topic whose whole name matches. |
/// | `#[topic(contract = Orders)]` | Makes it the route of a contract, whose types it must read. |
/// | `#[produces(Invoices, Refunds)]` | The contracts that it sends to. |
/// | `#[init(\|state\| ...)]` | Builds its instances. |
///
/// | on a unit struct | |
/// |---|---|
/// | `#[scheduled_messages("schedules")]` | Routes the topic to the built-in scheduler, which takes only `#[retry]` and `#[declare]`. |
///
/// | on a route | |
/// |---|---|
/// | `#[retry_later("10s", "1m")]` | Parks a failed message and the later ones of its key, and hands it out again after each wait. |
///
/// | on a component that is a `Task`, or an alias of one | |
/// |---|---|
/// | `#[recurring("nightly-report", cron = "0 3 * * *", zone = "Europe/Warsaw")]` | One process of the group runs it at those times, in UTC unless `zone` is written. It takes `#[retry]`, `#[timeout]`, `#[transactional]`, `#[produces]` and `#[init]`. |
///
/// | on a route, or on a module as a default | unless written |
/// |---|---|
/// | `#[initial_offset(latest)]` | `earliest` |
/// | `#[batch(max = 100, min = 10, wait = "250ms")]` | 500, 1 and `"0ms"` |
/// | `#[retry(backoff = "5s", max_backoff = "1m")]` | `"1s"` and `"30s"` |
/// | `#[timeout("30s")]` | none |
/// | `#[max_in_flight(200)]` | no limit |
/// | `#[virtual_partitions(max = 100, by = \|m\| ..., keys_per_call = 10)]` | no lanes; with them 16, `key` and 1 |
/// | `#[virtual_partitions(on_failure = isolate, offset_metadata_strategy = current)]` | `collapse` and `exact` |
/// | `#[dead_letter_queue("orders.dlq", max_retries = 3)]` | none; with one, only permanent errors |
/// | `#[offset_metadata(cache = false)]` | `true` |
/// | `#[throttle(limit = 100, per = "1m")]` | no limit; with one, `"1s"` |
/// | `#[delay("30s")]`, `#[expire("1h")]` | none |
/// | `#[filter(A, B)]` | none; those of enclosing modules come first |
/// | `#[middleware(A, B)]` | none; outermost first, and those of enclosing modules before them |
/// | `#[transactional]` | off |
/// | `#[declare(partitions = 12, replication = 3, config("retention.ms" = 86400000))]` | not declared; with it, the broker's defaults |
#[proc_macro_attribute]
pub fn routes(arguments: TokenStream, item: TokenStream) -> TokenStream {
    output(expand::routes(arguments.into(), item.into()))
}

/// States what a consumer's code relies on, and generates its constructor.
///
/// | argument | unless written | |
/// |---|---|---|
/// | `contract = C` | | Stands for the next four, which it takes from the contract. |
/// | `payload = T`, `key = K` | only the raw bytes | What `message.payload()` and `message.key()` give. |
/// | `format = F`, `key_format = F` | `Json`, `Text` | The `Deserializer` of each. |
/// | `offset_metadata = M` | `String` | What `ctx.checkpoint` takes; the hooks get a `Ctx<M>`. |
/// | `metadata_format = F` | a `String` as it is, other types as JSON | Its `MetadataFormat`. |
/// | `marking = manual` | `automatic` | Returning `Ok` finishes nothing; only marks do. |
/// | `tick = "5s"` | never | How often `tick` is called. |
///
/// A field with `#[state]` comes from the app's state through `FromState`, and the others start
/// as `Default`. A route with `#[init(..)]` needs neither. A `Table<C>` with `#[lookup]` holds the
/// topic of the contract `C`.
#[proc_macro_attribute]
pub fn consumer(arguments: TokenStream, item: TokenStream) -> TokenStream {
    output(expand::consumer(arguments.into(), item.into()))
}

/// Says once what a topic carries, on a unit struct: `#[karafka::contract("orders", payload = Order)]`.
///
/// It implements `Contract`, and adds `record(&payload)` and `tombstone(&key)`. A `#[declare(..)]`
/// below it declares the topic, as on a route.
///
/// | argument | unless written | |
/// |---|---|---|
/// | the topic | required | A name in quotes, or a `const`. |
/// | `payload = T` | required | The type of its payloads. |
/// | `key = K` | no typed key | The type of its keys. |
/// | `format = F`, `key_format = F` | `Json`, `Text` | The format of each. |
/// | `schema = "schemas/order.avsc"` | it cannot be written with a registry's format | An `.avsc`, `.proto` or `.json` file, from the crate's folder. It is parsed at build time. |
/// | `references = ["schemas/money.avsc"]` | none | The Avro files that define the types which the schemas name. Protobuf's imports and JSON's `$ref`s are followed. |
/// | `message = "shop.Order"` | the one named as the type, or the only one | The message of a `.proto` file. |
/// | `subject = record` | `topic` | How the subject is named: `topic`, `record` or `topic_record`. |
/// | `key_schema`, `key_message`, `key_subject` | as above | The same for keys. |
#[proc_macro_attribute]
pub fn contract(arguments: TokenStream, item: TokenStream) -> TokenStream {
    output(expand::contract(arguments.into(), item.into()))
}

/// Lets a struct, such as a `Deserializer` of your own, be built from any app's state.
///
/// It implements `FromState`: a field with `#[state]` comes from the state, and the others start
/// as `Default`, but for a `Table<C>` with `#[lookup]`. The struct cannot be `Clone`, since a `Clone` type is `FromState` already, as a
/// copy of a state of its own type.
#[proc_macro_attribute]
pub fn component(arguments: TokenStream, item: TokenStream) -> TokenStream {
    output(expand::component(arguments.into(), item.into()))
}

/// Offers each field of a state struct to the `#[state]` fields of its type, as a clone.
///
/// `#[from_state(skip)]` leaves a field out: one that is not `Clone`, or the second of a type.
#[proc_macro_derive(FromState, attributes(from_state))]
pub fn from_state(item: TokenStream) -> TokenStream {
    output(expand::from_state(item.into()))
}

/// The constructor of a `#[karafka::consumer]`. A derive, unlike an attribute, sees the fields
/// after `#[cfg]` has been applied to them.
#[doc(hidden)]
#[proc_macro_derive(ConsumerConstructor, attributes(state, lookup))]
pub fn consumer_constructor(item: TokenStream) -> TokenStream {
    output(expand::constructor(item.into(), Constructor::Consumer))
}

/// The constructor of a `#[karafka::component]`.
#[doc(hidden)]
#[proc_macro_derive(ComponentConstructor, attributes(state, lookup))]
pub fn component_constructor(item: TokenStream) -> TokenStream {
    output(expand::constructor(item.into(), Constructor::Component))
}

/// Runs only where `#[karafka::routes]` has not taken the attribute, to say so.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn topic(_: TokenStream, item: TokenStream) -> TokenStream {
    output(expand::stray("topic", item.into()))
}

/// Runs only where `#[karafka::routes]` has not taken the attribute, to say so.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn consumer_group(_: TokenStream, item: TokenStream) -> TokenStream {
    output(expand::stray("consumer_group", item.into()))
}

/// Runs only where `#[karafka::routes]` has not taken the attribute, to say so.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn scheduled_messages(_: TokenStream, item: TokenStream) -> TokenStream {
    output(expand::stray("scheduled_messages", item.into()))
}

/// Runs only where `#[karafka::routes]` has not taken the attribute, to say so.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn recurring(_: TokenStream, item: TokenStream) -> TokenStream {
    output(expand::stray("recurring", item.into()))
}

fn output(tokens: proc_macro2::TokenStream) -> TokenStream {
    rename::follow_manifest(tokens).into()
}
