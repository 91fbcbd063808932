"""Settings, trust, instructions and skills."""
