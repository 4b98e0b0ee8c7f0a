"""Bundled models and their study files."""
