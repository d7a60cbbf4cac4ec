"""From ordered references to a draft version: records, shards, indexes, lists and a manifest."""
