"""Labels that never change: one election an entity, and EM over all entities, one entity at a time."""
