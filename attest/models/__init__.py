"""A model's files by content: their types, the pass at signing, and how a copy may differ."""
