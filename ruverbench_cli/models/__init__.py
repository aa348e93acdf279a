"""Request in, reply out: the only model I/O."""
