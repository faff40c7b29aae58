"""Episodes: planning them, joining them, publishing them and reading them."""
