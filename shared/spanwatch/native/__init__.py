"""All that touches the internals of numba or LLVM, or the allocator."""
