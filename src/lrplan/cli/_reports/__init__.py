"""What the commands print for a person. `--json` needs none of it, so it is imported late."""
