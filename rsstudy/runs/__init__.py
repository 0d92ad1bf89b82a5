"""Runs: their profiles, their records and the store that keeps them."""
