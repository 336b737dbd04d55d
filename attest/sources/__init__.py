"""Models and passports that live in a store: the Hub, S3, MLflow's registry, an OCI registry."""
