"""The checks, a folder an area. They see facts, never the host; each docstring is a manual page."""
