"""What users call by name. Importing the package's functions needs no torch."""
