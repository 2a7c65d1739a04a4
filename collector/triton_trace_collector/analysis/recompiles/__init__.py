"""Why a kernel was compiled again, and how to avoid it."""
