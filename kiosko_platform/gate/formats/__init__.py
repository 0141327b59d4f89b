"""Readers. Each turns one file format into chunks of text cells, with the line of every record."""
