"""Prompts, reply reading and vote rules, and the scheduler that runs them."""
