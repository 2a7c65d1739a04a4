"""Changes a module's constants from a job's script, where pytest's monkeypatch cannot be used."""


def override(module, **constants):
    """Raises AttributeError for a constant that is gone, where a plain assignment would silently do nothing."""
    for name, value in constants.items():
        getattr(module, name)
        setattr(module, name, value)
