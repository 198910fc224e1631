"""What the tests, the chaos run and the benchmarks share. None of it ships in the package."""
