"""What needs approval, and which secrets are hidden."""
