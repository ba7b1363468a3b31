"""Reading checkpoints for `diff`, a tensor at a time, and without running anything in them."""
