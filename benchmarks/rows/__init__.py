"""A module for each family of operators, with a `rows(device)` that lists its rows."""
