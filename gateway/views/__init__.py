"""What the CLI, the console and the reports show. Each view is a dataclass that is also its own JSON."""
