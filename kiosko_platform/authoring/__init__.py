"""Tools for writing contracts: drafts, edits, comparisons and other formats."""
