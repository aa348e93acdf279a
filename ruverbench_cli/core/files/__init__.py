"""Reading the files that users supply, within stated limits, and writing files safely."""
