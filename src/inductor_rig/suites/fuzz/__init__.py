"""Random programs: the table of operators, the generator and the harness."""
