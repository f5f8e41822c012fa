"""The editor and the chat: commands in, patches out."""
