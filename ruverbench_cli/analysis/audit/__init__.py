"""Testing a judge without labels, on questions whose answers are certain."""
