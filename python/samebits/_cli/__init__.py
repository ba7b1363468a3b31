"""The `samebits` command."""
