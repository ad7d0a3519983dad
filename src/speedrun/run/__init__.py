"""Recipes, the loop, checkpoints, evaluation and the loaded agent."""
