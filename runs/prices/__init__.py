"""Prices that an admin sets, for models whose runs come without a cost."""
