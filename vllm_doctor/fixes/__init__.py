"""Remedies that several checks offer, fitted to the host."""
