"""The parts of test_differential.py: the forms of commands, their arguments, and what counts as the same answer."""
