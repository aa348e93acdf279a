"""Flow control: slots, pace, retries and the budget."""
