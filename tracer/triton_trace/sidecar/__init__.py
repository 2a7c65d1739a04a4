"""The sidecar: one process per spool that turns journals into spans, replays recipes and sends the outbox."""
