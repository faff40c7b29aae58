"""The one reader of delimited text, for rating logs and training logs: lines, cells, numbers and columns."""
