"""Serial numba kernels on plain arrays. Most take an output and a range of rows."""
