"""The HTTP server: the application, its routes, and how it reads bodies and sends replies."""
