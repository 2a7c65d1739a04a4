"""`serve --forward`: a copy of every span for another OTLP backend."""
