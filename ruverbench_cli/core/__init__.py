"""What every package shares: records, hashes, settings, errors and file I/O."""
