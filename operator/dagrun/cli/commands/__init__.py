"""Holds the subcommands. Each imports what is slow inside its function, so that offline commands start at once."""
