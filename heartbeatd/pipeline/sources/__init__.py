"""What the poll stage needs to keep a source open, in its place and on its deadlines."""
