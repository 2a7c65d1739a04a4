"""Generated code for the attachment service."""
