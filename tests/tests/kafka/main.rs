//! karafka on real Apache Kafka. One binary, so that the tests share one broker.

mod harness;
