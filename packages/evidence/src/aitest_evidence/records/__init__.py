"""The structs of a run and of its entry. They are the schema's reference."""
