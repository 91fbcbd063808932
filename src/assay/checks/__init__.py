"""Run a project's checks, and turn their results into a verdict."""
