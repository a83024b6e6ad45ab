"""The harnesses that run Triton kernels."""
