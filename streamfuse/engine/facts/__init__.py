"""Facts that never change: one decision an entity, and EM over all entities, one entity at a time."""
