"""Getting the benchmark and its recorded runs from where their authors publish them."""
