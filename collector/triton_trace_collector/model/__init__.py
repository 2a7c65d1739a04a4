"""What queries return. Field names are the JSON names of the CLI and the HTTP API."""
