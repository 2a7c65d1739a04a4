"""`open()`: runs queries on a folder or a bundle in this process, or on a collector over HTTP."""
