"""What an agent is given, checked where it is written. It imports no loader, guard or runtime."""
