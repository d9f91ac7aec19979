"""Transcribes a kernel's body and its index maps, one equation at a time."""
