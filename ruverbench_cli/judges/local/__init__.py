"""A language model on this computer. It needs the extra `[local]`."""
