"""What users configure: the recipe, the log's schema, options of operations, and the environment."""
