"""Policies from outside: language models, and code that nobody vouches for."""
