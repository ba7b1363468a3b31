"""The commands of `python -m samebits`."""
