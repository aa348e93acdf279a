"""From the log's lines to a `RunResult`."""
