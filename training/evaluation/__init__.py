"""Figures with their intervals, and the report and card that show them."""
