"""One entity's window, and incremental EMA on it. Everything here is jitted."""
