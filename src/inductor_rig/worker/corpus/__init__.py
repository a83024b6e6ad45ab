"""Recording Triton kernels, and replaying them with no model.

`capture` copies a launch for the audit, `autotuners` and `graphs` describe its kernels and its part of the
graph, and `recorder` makes a `KernelRecord` of them. `protocol` is the stored corpus. `replay` is the job
that launches a kernel under each config and has `reference` judge it, or compiles it for one of `targets`.
"""
