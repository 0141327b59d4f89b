"""What an edit of a contract means for what is stored."""
