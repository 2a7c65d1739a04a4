"""Locks, starts and waits for a sidecar, through the spool: the folder that a job shares with it."""
