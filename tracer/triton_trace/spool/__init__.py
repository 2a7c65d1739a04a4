"""The folder that a job shares with its sidecar: its locks and destination, and starting or waiting for the sidecar."""
