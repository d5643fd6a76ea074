"""What all background work shares: the run's row, its owner, the budget, the agent and alerts."""
