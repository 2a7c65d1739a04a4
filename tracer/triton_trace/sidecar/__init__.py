"""The sidecar: one process per spool that turns journals into spans, replays recipes and sends the outbox.

`starter` and `waiting` run inside the job too, and keep to the standard library.
"""
