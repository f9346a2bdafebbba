"""What ties indexjit to PyTorch. It has no public names: tensors work with `at` and `compile`."""
