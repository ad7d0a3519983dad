"""Pure functions on arrays: returns, targets, losses and schedules."""
