"""Parsing and printing. Each command imports what it needs when it runs, so that every command starts fast."""
