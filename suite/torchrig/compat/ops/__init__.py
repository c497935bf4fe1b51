"""`torchrig ops`: PyTorch's operator_benchmark."""
