"""From stored verdicts to results, and what follows from those."""
