"""What keeps a run from doing harm: permissions, limits, secrets and process cleanup."""
