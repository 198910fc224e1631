"""The daemon on real Kafka: `speed` is `make bench`, and `bounds` measures restarts, state and memory."""
