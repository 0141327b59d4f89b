"""Who may see what, and the proof of it: review, role views, controls, catalog, retention and erasure."""
