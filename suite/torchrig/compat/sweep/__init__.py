"""`torchrig sweep`: TorchBench's run_sweep.py."""
