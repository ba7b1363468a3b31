"""`samebits run` and `samebits check`, and the logs of their steps."""
