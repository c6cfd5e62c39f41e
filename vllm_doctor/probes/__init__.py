"""All I/O: each module gathers one fact."""
