"""All of Dagster: assets, resources, IO managers, automation, and running the jobs in a process."""
