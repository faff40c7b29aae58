"""Point-in-time, leak-free, versioned offline-RL episodes from MovieLens rating logs."""
