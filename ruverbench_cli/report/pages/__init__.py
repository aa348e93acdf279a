"""The two HTML pages: a report to read, and a page to label in."""
