"""Three daemons on three Kafka brokers, through seeded faults. `make chaos` runs it."""
