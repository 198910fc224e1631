"""All that is learned of sources and attributes. It gives parameters, and edits no window."""
