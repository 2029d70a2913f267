"""The models of bench/zoo in PyTorch and JAX. A parameter or an input has the name that its Lua graph gives it."""
