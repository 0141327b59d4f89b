"""What is declared: contracts, models and the policy, and what follows from them without any data."""
