"""From ordered references to a published version: encode in parts, pack, list, publish."""
