"""What the engine knows, kept in Kafka."""
