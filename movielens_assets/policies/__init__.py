"""Our own networks: training them, storing them, and recommending with them."""
