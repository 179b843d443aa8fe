"""The retry loop, its policy and the events that it reports."""
