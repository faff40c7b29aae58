"""The asset graph. Each asset is a thin call into the packages that do the work."""
