"""Data-parallel training whose result does not depend on the number of processes."""

from samebits.distributed._sharded import ShardedGradients

__all__ = ["ShardedGradients"]

ShardedGradients.__module__ = __name__
