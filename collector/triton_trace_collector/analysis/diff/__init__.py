"""Differences between IR texts that look past numbering and locations.

dialects  what a name is in each language, and what is noise
listing   a text as lines without names, and for each name the place that defines it
alignment which lines of two listings belong together
changes   which of those still differ, because an operand does
"""
