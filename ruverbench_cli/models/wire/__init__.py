"""Providers' wire formats."""
