"""A second seat, for the tests of reports."""

OPS = {
    "seats": {"ops": {"notify": {"urls": ["test://ops"]}}},
    "sources": {"chat": {"kind": "scripted", "feed": "chat", "seat": "ops"}},
}
