"""What a kernel's code does, read from the text of its IR."""
