"""What a learner remembers: frame stacks, rollouts and replay."""
