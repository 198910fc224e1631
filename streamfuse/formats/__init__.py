"""Reports, fused values and state, to and from bytes and files."""
