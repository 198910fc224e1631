"""How far each source can be trusted: its statistics, whom it copies, and SLiMFast."""
