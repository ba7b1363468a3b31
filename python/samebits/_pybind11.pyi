from samebits._nanobind import __getattr__ as __getattr__
from samebits._nanobind import configure as configure
from samebits._nanobind import describe as describe
from samebits._nanobind import freeze as freeze
from samebits._nanobind import insistent as insistent
from samebits._nanobind import kernel as kernel
from samebits._nanobind import operators as operators
from samebits._nanobind import suspended as suspended
