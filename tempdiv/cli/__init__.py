"""The commands. Each imports the library inside its function, which keeps `--help` quick."""
