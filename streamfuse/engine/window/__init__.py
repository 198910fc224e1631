"""The window: incremental EMA on one entity, after Pal et al. (2012)."""
