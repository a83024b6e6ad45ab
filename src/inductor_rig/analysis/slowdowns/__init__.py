"""Why a model's latency changed: which kernels, or the host."""
