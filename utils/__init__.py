"""General helpers: files, locks, signals, timeouts, backoff, caching and socket access control."""
