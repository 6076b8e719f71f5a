"""The client, settings and errors that Gmail, Calendar and Drive share."""
