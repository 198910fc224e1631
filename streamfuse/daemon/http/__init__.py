"""What a running daemon tells the outside: metrics, health, ratings and explanations."""
