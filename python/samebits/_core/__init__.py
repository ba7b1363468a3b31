"""The binding, errors, dtypes and fingerprints. Nothing here imports torch."""
