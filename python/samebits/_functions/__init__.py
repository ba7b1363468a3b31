"""What users call by name. Each takes torch tensors or NumPy arrays, and needs no torch."""
