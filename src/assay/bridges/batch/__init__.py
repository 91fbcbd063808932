"""Many tasks, each in its own copy of a repository."""
