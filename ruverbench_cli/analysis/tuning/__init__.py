"""Finding the best judge for the money, from stored verdicts and labels."""
