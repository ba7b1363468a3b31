"""The inside of `reproducible` and `audit`, which send torch's operators to their lowerings."""
