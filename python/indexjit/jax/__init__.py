"""What ties indexjit to JAX. It has no public names: its arrays work with `at` and `compile`."""
