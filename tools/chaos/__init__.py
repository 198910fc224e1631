"""Three daemons on real Kafka, through seeded faults. `make chaos` runs it."""
