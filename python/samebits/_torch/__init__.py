"""The primitives as torch operators. Importing `operators` registers them.

private      every name that is private to torch
errors       the exceptions that are torch's too
calls        the two ways in which torch can run a primitive
shapes       the rules for fake tensors
composed     the fused primitives in differentiable steps
higher       second derivatives and tangents, from those
derivatives  what each primitive keeps for backward, its gradients and its tangents
batching     the primitives under vmap
operators    `torch.ops.samebits`, from the core's declarations
random       the drawing of a random key
"""
