"""The report and the manual as text, a file an output."""
