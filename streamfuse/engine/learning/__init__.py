"""What windows teach about sources and attributes as their mappings settle. Everything here is jitted."""
