"""The service: Kafka in, Kafka out, with its state, metrics and HTTP."""
