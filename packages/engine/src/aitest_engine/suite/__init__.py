"""A batch of tests with one evidence file and one verdict, for pytest and any other harness."""
