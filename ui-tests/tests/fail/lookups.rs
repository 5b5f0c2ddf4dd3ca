// `#[lookup]` stands on a field that is the table of a contract with a key.

use karafka::prelude::*;

#[karafka::contract("customers", payload = String, key = String)]
struct Customers;

#[karafka::contract("ticks", payload = u64)]
struct Ticks;

#[karafka::contract("weights", payload = u64, key = f64)]
struct Weights;

#[karafka::consumer]
#[lookup]
struct Misplaced;

#[karafka::consumer]
struct Attributes {
    #[lookup(Customers)]
    with_arguments: Table<Customers>,
    #[state]
    #[lookup]
    both: Table<Customers>,
}

#[karafka::component]
struct NoTable(#[lookup] Vec<String>);

#[karafka::consumer]
struct NoKey(#[lookup] Table<Ticks>);

#[karafka::component]
struct NoHash(#[lookup] Table<Weights>);

fn main() {}
