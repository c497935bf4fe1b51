"""`torchrig overhead`: PyTorch's record_function_bench.py."""
