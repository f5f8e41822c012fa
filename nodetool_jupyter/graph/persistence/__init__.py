"""Keeping an open graph and its file equal: autosave, external changes and recovery drafts."""
