"""Whole models as programs, which cc/program runs. Only `api` and `loading` need no torch.

graph        values and statements, and their text
sizes        symbolic sizes as statements
moves        the statements for what lowerings leave to torch: views, copies and indexing
integers     the same for integer and boolean work
rules        fake results for the map primitives
recorder     runs the lowerings on fake tensors, and writes down what they call
interpreter  takes a graph of torch's through the recorder
layouts      spares copies
fusion       joins map programs
exporting    from a module to a file
loading      from a file to a function
compiling    the backend of torch.compile
api          what users call
"""
