"""The parts of scripts/check_gpu.py. They need only Python's standard library."""
