"""Decide from the header which objects are worth a look at their pixels."""
