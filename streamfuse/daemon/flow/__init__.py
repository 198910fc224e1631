"""How reports get from the input topics to the shard that holds their entity, in event-time order."""
