exports_files([
    "checkpoint20.npz",
    "g2p.py",
])
