"""What assets run with: the scope of a run, the IO managers and the Dagster instance."""
