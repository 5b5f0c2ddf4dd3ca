// Mistakes in `#[derive(FromState)]` and `#[karafka::component]`.

use karafka::FromState;

struct Socket;

#[derive(FromState)]
struct Shop<T> {
    name: String,
    motto: String,
    #[from_state(ignore)]
    tax: u8,
    extra: T,
}

#[derive(FromState)]
struct Link {
    socket: Socket,
}

#[derive(FromState)]
enum Mode {}

#[karafka::component]
#[derive(Debug, Clone)]
struct Avro;

#[karafka::component(state = Link)]
struct Protobuf;

fn main() {}
