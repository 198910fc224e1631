"""The stored format: what was reported, published and learned, by name. It knows no engine."""
