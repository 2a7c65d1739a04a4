"""Diffs IR texts, ignoring the numbering of values and source locations.

dialects.py finds the names in each IR language. listing.py parses a text into lines without their names.
alignment.py pairs the lines of two listings, and changes.py finds the lines that still differ. texts.py and parting.py
are the queries.
"""
