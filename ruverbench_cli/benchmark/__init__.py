"""The RuVerBench release, and the choice between its domains and a user's own files."""
