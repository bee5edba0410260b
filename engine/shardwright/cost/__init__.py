"""Strategies, recipes, their prices, and the estimate that sums them."""
