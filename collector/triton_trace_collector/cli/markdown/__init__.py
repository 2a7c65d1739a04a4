"""Renders answers as GitHub's Markdown, for a comment on a pull request."""
