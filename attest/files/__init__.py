"""The disk: a model folder to a manifest, and the passport folder."""
