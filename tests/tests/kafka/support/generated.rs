//! Records of every shape that Kafka allows, the same ones for the same seed.

use fastrand::Rng;
use karafka_tests::RawRecord;

const SEED_VARIABLE: &str = "TEST_LOG_SEED";

pub struct Generator {
    pub rng: Rng,
    /// The message formats 0 and 1 have no headers.
    pub has_headers: bool,
    /// If set, each record has one of this many keys, as compaction demands.
    pub keys: Option<u8>,
}

impl Generator {
    pub fn new() -> Self {
        let seed = std::env::var(SEED_VARIABLE).map_or(1, |seed| seed.parse().expect("a number"));
        Self { rng: Rng::with_seed(seed), has_headers: true, keys: None }
    }

    /// A record for partition 0.
    pub fn record(&mut self) -> RawRecord {
        let key = match self.keys {
            Some(keys) => Some(vec![self.rng.u8(..keys)]),
            None => self.nullable(200),
        };
        let headers = if self.has_headers { self.rng.usize(..8).saturating_sub(3) } else { 0 };
        // Timestamps go back and forth, some by more than 32 bits hold.
        let earliest = if self.rng.u8(..10) == 0 { 1 } else { 1_699_999_000_000 };
        RawRecord {
            partition: 0,
            key,
            payload: self.nullable(400),
            headers: (0..headers).map(|_| self.header()).collect(),
            timestamp: Some(self.rng.i64(earliest..1_700_000_000_000)),
        }
    }

    /// A record that spans several blocks of lz4 and of snappy, of which some do not compress.
    pub fn large_record(&mut self) -> RawRecord {
        let noise = Vec::from_iter((0..140_000).map(|_| self.rng.u8(..)));
        let payload = [self.bytes(100_000), noise, self.bytes(50_000)].concat();
        RawRecord { payload: Some(payload), ..self.record() }
    }

    /// There are few names, so they repeat.
    fn header(&mut self) -> (Vec<u8>, Option<Vec<u8>>) {
        let names: [&[u8]; 4] = [b"trace", b"", "größe".as_bytes(), &[b'n'; 130]];
        (names[self.rng.usize(..names.len())].to_vec(), self.nullable(80))
    }

    fn nullable(&mut self, longest: usize) -> Option<Vec<u8>> {
        let length = self.rng.usize(1..=longest);
        match self.rng.u8(..8) {
            0 => None,
            1 => Some(Vec::new()),
            _ => Some(self.bytes(length)),
        }
    }

    /// They compress, since a producer sends a batch uncompressed if that is smaller.
    fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let word = self.rng.u32(..).to_be_bytes();
            bytes.extend(word.repeat(self.rng.usize(1..12)));
        }
        bytes.truncate(length);
        bytes
    }
}
