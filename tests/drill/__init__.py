"""The fault drill: `python -m tests.drill --help`. docs/promises.md says what it proves."""
