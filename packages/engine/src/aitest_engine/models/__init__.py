"""Who answers a session's model requests: a live model, a script or a recording."""
