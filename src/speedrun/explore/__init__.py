"""Ways to try actions other than the best known one."""
